"""A cabinet that the project draws itself, so that the demo needs no data."""
