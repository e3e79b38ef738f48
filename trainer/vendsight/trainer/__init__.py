"""Architectures, datasets, training, evaluation and rounds."""

import vendsight.core  # noqa: F401  # turns usage reports off before any module here imports a runtime
