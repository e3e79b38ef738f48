"""The teacher: labels what it is sure of, and sorts the rest for people."""
