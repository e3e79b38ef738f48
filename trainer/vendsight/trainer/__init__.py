"""Architectures, datasets, training, evaluation and rounds."""
