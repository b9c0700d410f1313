"""The HTML page that `dbt-lakeflow report` writes."""
