"""`materialized_view`: keep a table equal to its query. Start at `plan.py`. `ivm/` has its SQL."""
