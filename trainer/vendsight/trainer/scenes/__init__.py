"""Pictures to learn from: augmented photographs and scenes composed from pieces."""
