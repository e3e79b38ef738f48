"""How alike crops are. No I/O."""

from dataclasses import dataclass

import numpy as np

from vendsight.core.arrays import Array

_COLOUR = 0.5  # its weight beside the embedding
_SHRINKAGE = 0.3
_NEAREST = 3


@dataclass(frozen=True, eq=False)
class Looks:
    """Unit vectors, a row for each crop."""

    embedding: Array
    colour: Array

    def __getitem__(self, which: Array | slice) -> "Looks":
        return Looks(self.embedding[which], self.colour[which])

    def __add__(self, other: "Looks") -> "Looks":
        return Looks(np.vstack([self.embedding, other.embedding]), np.vstack([self.colour, other.colour]))

    @property
    def joined(self) -> Array:
        return np.hstack([self.embedding, _COLOUR * self.colour])


class Gallery:
    """Known products. Scores are (crops, classes), and −1 for a class with no example."""

    def __init__(self, base: Looks, base_class: Array, reviewed: Looks, reviewed_class: Array, classes: int) -> None:
        self._base, self._base_class, self._classes = base, base_class, classes
        looks, class_id = base + reviewed, np.concatenate([base_class, reviewed_class])
        self._present, rows = np.unique(class_id, return_inverse=True)
        means = np.array([looks.joined[class_id == number].mean(axis=0) for number in self._present])
        # What varies within a class is clutter, light and angle, so those directions are played down.
        residuals = looks.joined - means[rows]
        scatter = residuals.T @ residuals / len(residuals)
        spreads, directions = np.linalg.eigh(scatter)
        self._whiten = directions / np.sqrt(spreads.clip(min=0) + _SHRINKAGE * spreads.mean() + 1e-12)
        self._centre = means.mean(axis=0)
        self._means = self._unit(means)

    def form(self, looks: Looks) -> Array:
        """Likeness whatever the colour: high between any two packs, low between a pack and a shelf.

        To the base alone, since a reviewed crop would also vouch for the shelf around it.
        """
        scores = np.full((len(looks.embedding), self._classes), -1.0)
        for number in np.unique(self._base_class):
            likeness = looks.embedding @ self._base.embedding[self._base_class == number].T
            scores[:, number] = np.sort(likeness, axis=1)[:, -_NEAREST:].mean(axis=1)
        return scores

    def identity(self, looks: Looks) -> Array:
        """Likeness in just what tells the known products apart."""
        scores = np.full((len(looks.embedding), self._classes), -1.0)
        scores[:, self._present] = self.directions(looks) @ self._means.T
        return scores

    def directions(self, looks: Looks) -> Array:
        """Unit vectors whose products are high for two crops of one product, known or not."""
        return self._unit(looks.joined)

    def _unit(self, joined: Array) -> Array:
        whitened = (joined - self._centre) @ self._whiten
        return whitened / np.maximum(np.linalg.norm(whitened, axis=1, keepdims=True), 1e-12)
