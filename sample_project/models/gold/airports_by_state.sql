select state, count(*) as airports
from {{ ref('airports') }}
where __END_AT is null
group by state
