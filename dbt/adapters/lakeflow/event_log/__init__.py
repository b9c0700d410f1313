"""The event log, and the hooks that its events are sent to."""
