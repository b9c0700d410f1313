"""SQL as text, tokens and trees. Nothing here talks to Spark."""
