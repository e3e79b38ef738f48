"""Comparing crops patch by patch: each patch of one looks for its best match anywhere in the other. No I/O.

That outlasts a slant, a turn and a neighbour in the box far better than one vector for the whole crop.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from vendsight.core.arrays import Array
from vendsight.core.recognition.crop import Crop
from vendsight.core.recognition.palette import BLACK_LEVEL, centred

GRID = 12
_UNIT = 250  # a unit vector's parts, as signed bytes
_TINT, _LIGHTNESS = 8, 0.64  # weights of a patch's colour, beside its embedding
_ON_PRODUCT = 0.3


@dataclass(frozen=True, eq=False)
class Patches:
    """Of one crop, or with further axes in front, of many."""

    embedding: Array  # (patches, dimensions) int8
    colour: Array  # (patches, 4) float16
    cover: Array  # (patches,) float16: how much of each is the product

    @classmethod
    def of(cls, crop: Crop, embedding: Array) -> "Patches":
        unit = embedding / np.linalg.norm(embedding, axis=1, keepdims=True)
        small, cover = (cv2.resize(x, (GRID, GRID), interpolation=cv2.INTER_AREA) for x in (crop.image, crop.mask))
        levels = small.reshape(-1, 3).astype(np.float32) + BLACK_LEVEL
        total = levels.sum(axis=1, keepdims=True)
        colour = np.hstack([_TINT * (levels / total - 1 / 3), _LIGHTNESS * np.log(total / 384)])
        rounded = np.clip(np.rint(unit * _UNIT), -127, 127).astype(np.int8)
        return cls(rounded, colour.astype(np.float16), (cover.ravel() / 255).astype(np.float16))

    def __getitem__(self, which: Array | None) -> "Patches":
        return Patches(self.embedding[which], self.colour[which], self.cover[which])

    def likeness(self, others: "Patches") -> Array:
        """From about 0 to 1, for each crop of `others`."""
        weights = self.cover.astype(np.float32) * centred(GRID).ravel() + 1e-4
        used = weights > 0.02 * weights.max()
        own, theirs = self.colour[used].astype(np.float32), others.colour.astype(np.float32)
        # The embeddings' product less half the squared distance between the colours, as one product of matrices.
        handicap = (theirs**2).sum(axis=-1, keepdims=True) / 2 + (others.cover[..., None] < _ON_PRODUCT)
        right = np.concatenate([others.embedding, theirs, -handicap], axis=-1, dtype=np.float32)
        left = np.hstack([self.embedding[used] / np.float32(_UNIT**2), own, np.ones((len(own), 1), np.float32)])
        best = (right.reshape(-1, left.shape[1]) @ left.T).reshape(*right.shape[:-1], -1).max(axis=-2)
        return (best - (own**2).sum(axis=1) / 2) @ (weights[used] / weights[used].sum())
