models:
  - name: weather
    description: One checked row for each day.
    config:
      materialized: streaming_table
    data_tests:
      - expect:
          name: has_a_day
          arguments: {condition: "day is not null"}
          config: {on_violation: drop}
      - expect:
          name: rain_is_measured
          arguments: {condition: "rain_mm >= 0"}
          config: {on_violation: quarantine, fail_above: 5%}
      - expect:
          name: high_is_above_low
          arguments: {condition: "high_c >= low_c"}
          config: {on_violation: quarantine}
      - expect:
          name: no_downpour
          description: Rare enough to be worth a look, but real, so the row is kept.
          arguments: {condition: "rain_mm < 50"}

  - name: airport_events
    config:
      materialized: ephemeral

  - name: airports
    description: Every version of every airport. The current one has no __END_AT.
    config:
      materialized: apply_changes
      keys: iata
      sequence_by: change_number
      apply_as_deletes: "operation = 'delete'"
      except_column_list: [operation, change_number]
      stored_as_scd_type: 2
    data_tests:
      - expect:
          name: has_a_code
          arguments: {condition: "iata is not null"}
          config: {on_violation: fail}

unit_tests:
  - name: a_late_change_takes_its_place
    model: airports
    config:
      meta: {lakeflow_result: table}
    given:
      - input: ref('airport_events')
        format: sql
        rows: |
          select * from values ('XX1', 'New', 'upsert', 2), ('XX1', 'Old', 'upsert', 1), ('XX1', null, 'delete', 3)
          as (iata, name, operation, change_number)
    expect:
      rows:
        - {name: Old, __START_AT: 1, __END_AT: 2}
        - {name: New, __START_AT: 2, __END_AT: 3}
