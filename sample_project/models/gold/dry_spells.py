def model(dbt, session):
    days = dbt.ref("weather").select("day", "rain_mm").toPandas().sort_values("day")
    # Each rainy day begins a new count.
    days["spell"] = (days.rain_mm > 0).cumsum()
    spells = days[days.rain_mm == 0].groupby("spell").day.agg(began="min", days="count")
    return session.createDataFrame(spells[spells.days >= 14], "began date, days bigint")
