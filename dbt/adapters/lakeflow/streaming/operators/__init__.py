"""The stateful operators of a stream."""
