"""The syntax that the adapter adds to SQL: streams, files, Kafka, watermarks, flows and the event log."""
