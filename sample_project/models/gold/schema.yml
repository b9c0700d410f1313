models:
  - name: monthly_weather
    description: Seattle's weather by month. New days are added to the stored totals.
    config:
      materialized: materialized_view
      max_lag: 2 hours
    data_tests:
      - expect:
          name: has_months
          description: It is checked before the commit, so no reader ever finds the table empty.
          arguments: {condition: "count(*) > 0"}
          config: {on_violation: fail}
    columns:
      - name: month
        description: The first day of the month.
        data_tests:
          - unique:
              config: {on_violation: fail}

  - name: weekly_rain
    description: Seattle's rain in each week that is over. The days of the open week wait in the stream's state.
    config:
      materialized: streaming_table

  - name: dry_spells
    description: Each time that Seattle had two weeks with no rain. It is written in Python, which Thrift cannot run.
    config:
      materialized: materialized_view
      enabled: "{{ target.method != 'thrift' }}"

  - name: airports_by_state
    description: How many airports each state has now.
    config:
      materialized: materialized_view
