"""Python models. Their DataFrames become temporary views, and their stateful operators become SQL."""
