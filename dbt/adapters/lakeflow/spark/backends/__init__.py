"""One transport for each connection method."""
