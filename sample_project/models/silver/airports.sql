select * from {{ ref('airport_events') }}
