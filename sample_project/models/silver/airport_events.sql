-- The list of airports is change number 0, and the feed goes on from there.
select iata, name, city, state, 'upsert' as operation, 0 as change_number
from stream({{ ref('airports_raw') }})

union all

select iata, name, city, state, operation, change_number
from stream({{ ref('airport_changes_raw') }})
