"""Talking to Spark: the client that the adapter uses, and the transports beneath it."""
