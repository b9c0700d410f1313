"""The steps that every update takes: recover, plan, execute, apply the side writes, tidy and report.

Start at `runner.py`. Nothing here knows a materialization.
"""
