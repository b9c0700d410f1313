"""A Delta table as a source: its new rows, or its change data feed."""
