"""Micro-batches: the new input of a model's flows, and the state that windows, joins and DISTINCT keep."""
