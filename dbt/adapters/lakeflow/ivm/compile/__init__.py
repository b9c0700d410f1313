"""Compile a parsed query to a plan of operators. Start at `query.py`."""
