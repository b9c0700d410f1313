"""Change data capture: the SQL that folds change events into the rows of an SCD table. It sends no statement."""
