select
    trunc(day, 'month') as month,
    count(*) as days,
    sum(rain_mm) as rain_mm,
    count(*) filter (where rain_mm >= {{ var('heavy_rain_mm') }}) as heavy_rain_days,
    round(avg(high_c), 1) as mean_high_c
from {{ ref('weather') }}
group by month
