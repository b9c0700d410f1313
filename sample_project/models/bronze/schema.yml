models:
  - name: weather_raw
    description: Seattle's daily weather, as the files have it. A value that fits no column is in _rescued_data.
    config:
      materialized: streaming_table

  - name: airports_raw
    description: US airports. Each file is loaded once, and a malformed one fails the load.
    config:
      materialized: copy_into

  - name: airport_changes_raw
    description: A made-up feed of changes to airports, in the order in which they arrived. It may send one twice.
    config:
      materialized: streaming_table
      deduplicate_by: change_number
