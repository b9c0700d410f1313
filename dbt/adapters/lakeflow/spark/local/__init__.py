"""The local engine: its Java, jars and warehouse, and the daemon that keeps it running in development mode."""
