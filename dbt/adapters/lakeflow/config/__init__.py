"""Configs and profile entries: declared once in `options.py`, validated, and given to the rest as frozen specs."""
