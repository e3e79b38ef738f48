"""The cabinet's disk, which may fill up, lose a file or flip a bit."""
