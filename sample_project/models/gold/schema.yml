models:
  - name: monthly_weather
    description: Seattle's weather by month. New days are added to the stored totals.
    config:
      materialized: materialized_view
    columns:
      - name: month
        description: The first day of the month.
        data_tests: [unique]

  - name: airports_by_state
    description: How many airports each state has now.
    config:
      materialized: materialized_view
