"""Naming a crop by its likeness to known views of each product."""
