"""Expectations: evaluate rules on the rows of an update, count what they find, and fill the quarantine."""
