name: sample
profile: sample

flags:
  send_anonymous_usage_stats: false

vars:
  heavy_rain_mm: 20

models:
  sample:
    +persist_docs: {relation: true, columns: true}
