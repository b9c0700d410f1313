"""A whole query as an input: the versions of its tables, and what else its result depends on."""
