"""Commands that mend or clear out what is stored, without a rebuild."""
