"""What the adapter adds to dbt's own materializations: `table`, `view` and `incremental`."""
