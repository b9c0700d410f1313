select *
from stream read_files('landing/airport_changes', format => 'json')
