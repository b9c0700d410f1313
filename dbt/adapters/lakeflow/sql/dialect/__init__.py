"""Rewrites of SQL that open-source Spark or Delta would not take as it is written."""
