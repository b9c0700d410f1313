"""What each materialization does in one update. Start at `models.py`, which picks the planner for a model.

A planner reads and returns a `Plan`. The plan's `execute` then writes through a `Transaction`.
"""
