select *, _metadata.file_name as source_file
from stream read_files('landing/weather', format => 'csv')
