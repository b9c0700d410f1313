"""`copy_into`: load each file of a folder once, strictly, into a table that others may write to as well."""
