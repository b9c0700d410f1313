"""The `dbt-lakeflow` command."""
