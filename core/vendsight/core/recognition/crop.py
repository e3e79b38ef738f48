"""One product as the camera saw it. No I/O."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.recognition.palette import Palette

SIDE = 168  # pixels: twelve of the recogniser's patches


@dataclass(frozen=True, eq=False)
class Crop:
    """Stretched to a square, since a box's shape changes with every pose."""

    image: Image
    mask: Array  # uint8, 255 on the product

    @classmethod
    def cut(cls, frame: Image, xyxy: Array, mask: Array) -> "Crop":
        """`mask` covers the box, at any size."""
        patch = frame[boxes.region(np.concatenate([np.floor(xyxy[:2]), np.ceil(xyxy[2:])]))]
        return cls(*(cv2.resize(each, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for each in (patch, mask)))

    def turned(self, quarters: int) -> "Crop":
        return Crop(*(np.ascontiguousarray(np.rot90(each, quarters)) for each in (self.image, self.mask)))

    def correlation(self, other: "Crop", within: Array | None = None) -> float:
        """Of the product's light and dark with another crop of the same pose, whatever the light. From −1 to 1."""
        weights = _small(self.mask if within is None else self.mask * within).ravel() + 1e-3
        greys = np.stack([_small(crop.image).mean(axis=2).ravel() for crop in (self, other)])
        (first, shared), (_, second) = np.cov(greys, aweights=weights, ddof=0)
        return float(shared / np.sqrt(first * second + 1))

    @cached_property
    def palette(self) -> Palette:
        return Palette.of(self.image, self.mask)


def _small(image: Array) -> Array:
    return cv2.resize(image, (SIDE // 8, SIDE // 8), interpolation=cv2.INTER_AREA)
