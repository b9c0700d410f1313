"""Incremental view maintenance: from a query to the SQL for its change. Nothing here sends a statement of its own."""
