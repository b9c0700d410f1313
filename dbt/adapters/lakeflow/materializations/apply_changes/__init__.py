"""`apply_changes`: keep a table of SCD type 1 or 2 from change events, or from snapshots. `cdc/` has its SQL."""
