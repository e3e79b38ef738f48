"""A whole fleet on loopback, fed from a dataset."""
