"""A folder of files as a source: which files are new, and how they become typed rows."""
