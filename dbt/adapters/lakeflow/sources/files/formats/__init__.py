"""A reader for each file format. Each gives raw values, and converts nothing."""
