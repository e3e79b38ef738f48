"""What is on the shelves, and what each new scene changes about that."""
