select
    cast(try_to_timestamp(date, 'yyyy/MM/dd') as date) as day,
    cast(precipitation as decimal(5, 1)) as rain_mm,
    cast(temp_max as decimal(4, 1)) as high_c,
    cast(temp_min as decimal(4, 1)) as low_c,
    weather as sky
from stream({{ ref('weather_raw') }})
