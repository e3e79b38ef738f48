"""Comparing crops by colour, which tells flavours apart where shape and print are the same. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from vendsight.core.arrays import Array, Image

BLACK_LEVEL = 12  # added to every channel, so that noise in the dark is not taken for colour
_SIDE = 48
_BINS = 5, 20, 20  # lightness, red against green, yellow against blue
_SMOOTH = np.array([0.17, 0.66, 0.17], np.float32)
_VIVID, _GREY, _DARK = 0.25, 4.6, 0.8  # in logarithms: a colour counts in full from this tint, or this far under grey
_PALE = 0.07  # and white this much
_PRESENT = 10  # a colour counts as present if the other crop has a tenth as much of it
_NOISE = 0.003  # share of a crop that is foreign to another view of the same product
_SHARED, _FOREIGN = 0.7, 0.9  # weights, beside the likeness of patches


@dataclass(frozen=True, eq=False)
class Palette:
    """Histograms in a last axis, of one crop or of a stack of them."""

    own: Array  # of the product
    around: Array  # of its whole box, with each colour also one step lighter and darker
    smooth: Array  # a unit vector

    @classmethod
    def of(cls, image: Image, mask: Array) -> "Palette":
        small, mask = (cv2.resize(each, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) for each in (image, mask))
        blue, green, red = np.log(small.astype(np.float32) + BLACK_LEVEL).reshape(-1, 3).T
        lightness, redness, yellowness = (blue + green + red) / 3, red - green, (red + green) / 2 - blue
        # White is on every shelf and most packs, and would drown the one coloured band that tells two soaps apart.
        telling = np.clip(np.maximum(np.hypot(redness, yellowness) / _VIVID, (_GREY - lightness) / _DARK), _PALE, 1)
        axes = (lightness - 3) / 2.2, redness / 2.4 + 0.42, yellowness / 2.8 + 0.45  # packs then run from 0 to 1
        steps = [(axis * count).astype(int) for axis, count in zip(axes, _BINS, strict=True)]
        bins, middle = np.ravel_multi_index(steps, _BINS, mode="clip"), centred(_SIDE).ravel()

        def histogram(weights: Array) -> Array:
            return (np.bincount(bins, weights, np.prod(_BINS)) / weights.sum()).astype(np.float32).reshape(_BINS)

        shown = (mask.ravel() + 1e-3) * telling
        smooth = histogram(shown * middle)
        for axis in range(3):
            smooth = _spread(smooth, axis, _SMOOTH)
        around = _spread(histogram(telling), 0, np.array([0.5, 1, 0.5], np.float32))
        return cls(histogram(shown * np.sqrt(middle)).ravel(), around.ravel(), np.sqrt(smooth / smooth.sum()).ravel())

    @classmethod
    def stack(cls, palettes: Sequence["Palette"]) -> "Palette":
        return cls(*(np.vstack([vars(each)[key] for each in palettes]) for key in ("own", "around", "smooth")))

    def __getitem__(self, which: Array) -> "Palette":
        return Palette(self.own[which], self.around[which], self.smooth[which])

    def likeness(self, stack: "Palette") -> Array:
        """To each of a stack. It rises with shared colours, and falls steeply with any that only one has."""
        missing = np.maximum(stack.own - _PRESENT * self.around, 0).sum(axis=1)
        strange = np.maximum(self.own - _PRESENT * stack.around, 0).sum(axis=1)
        return _SHARED * stack.smooth @ self.smooth - _FOREIGN * np.sqrt(missing + strange + _NOISE)


def centred(side: int) -> Array:
    """Weights that fall towards a box's rim, where the shelf and the neighbours are."""
    bell = np.cos(np.linspace(-1.15, 1.15, side, dtype=np.float32)) ** 2
    return np.outer(bell, bell)


def _spread(histogram: Array, axis: int, kernel: Array) -> Array:
    moved = np.moveaxis(histogram, axis, 0)
    result = kernel[1] * moved
    result[1:] += kernel[0] * moved[:-1]
    result[:-1] += kernel[2] * moved[1:]
    return np.moveaxis(result, 0, axis)
