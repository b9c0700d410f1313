"""The columns and types of a folder's files: inferred, evolved, and applied to the raw values."""
