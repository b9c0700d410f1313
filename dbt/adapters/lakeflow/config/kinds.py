"""The materializations, grouped by what they have in common."""

# These hold rows that may exist nowhere else, so they are never rebuilt unasked.
ACCUMULATING_KINDS = ("streaming_table", "copy_into", "apply_changes")
KINDS = (*ACCUMULATING_KINDS, "materialized_view")
ENFORCING_KINDS = (*KINDS, "table")
