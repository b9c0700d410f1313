"""Cut a flow's query into row-by-row parts and stateful operators. Start at `plan.py`."""
