"""Delta Lake through SQL: a table's metadata, history and log, its DDL, and its maintenance."""
