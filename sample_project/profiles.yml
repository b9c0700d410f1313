sample:
  target: dev
  outputs:
    dev:                # a local Spark, with its tables in .lakeflow/
      type: lakeflow
      schema: sample_dev
      threads: 2
    prod:               # a Spark Thrift server that can read landing/
      type: lakeflow
      schema: sample
      threads: 2
      method: thrift
      host: "{{ env_var('SPARK_HOST', '127.0.0.1') }}"
      port: "{{ env_var('SPARK_PORT', '10000') | as_number }}"
