"""The bridge to dbt: its nodes, graph, sessions and run events, turned into what the rest of the adapter takes.

Only this package and the modules beside it import dbt.
"""
