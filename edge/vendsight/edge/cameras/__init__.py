"""Frames from cameras, and the settled scenes in them."""
