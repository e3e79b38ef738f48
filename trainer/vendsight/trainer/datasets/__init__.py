"""Users' datasets, as their tools saved them. Nothing here imports torch or writes a file."""
