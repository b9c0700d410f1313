select iata, name, city, state
from read_files('landing/airports', format => 'csv')
