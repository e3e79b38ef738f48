"""The web console. Its pages call the same logic as the operator API."""
