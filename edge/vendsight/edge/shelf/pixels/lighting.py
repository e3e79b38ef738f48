"""Evening out the light: another lamp, exposure, fog, glare and soft shadows.

All of them vary slowly over the picture, and a product has edges. So the light is fitted coarsely, to the places that
it explains, and what it cannot explain is left as a change. Contrast is measured only on print that both pictures show.
Otherwise a shelf that has been emptied would pass for one in thick fog.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.images import size_of
from vendsight.edge.shelf.pixels.difference import largest
from vendsight.edge.shelf.pixels.masks import whole_pixels

_CELLS = 112  # along the long side
# For each pass: its reach in cells, and the difference in grey levels beyond which a cell is not believed.
_PASSES = (29, 45), (15, 35), (9, 25), (5, 20), (5, 20), (3, 14)
_SMOOTH, _WIDE = (
    0.012,
    0.03,
)  # of light on the open shelf: its unevenness from cell to cell, and its share of the picture
_PRINTED = 6  # energy of detail, in squared grey levels
_ALIKE, _UNLIKE = 0.85, 0.5  # correlation of detail
_CONTRASTS = 0.25, 4


@dataclass(frozen=True, eq=False)
class Light:
    """A gain and an offset for each cell and channel."""

    gain: Array
    offset: Array

    @classmethod
    def between(cls, before: Array, now: Array, open_shelf: Array) -> "Light":
        """Both are float32 pictures of one size. `open_shelf` is where no product is thought to lie in either."""
        grid = [max(round(_CELLS * side / max(before.shape[:2])), 2) for side in size_of(before)]
        first, second = (cv2.resize(image, grid, interpolation=cv2.INTER_AREA) for image in (before, now))
        ratio = np.median((second[::2, ::2] + 4) / (first[::2, ::2] + 4), axis=(0, 1))
        is_open = cv2.resize(open_shelf.astype(np.float32), grid, interpolation=cv2.INTER_AREA) > 0.99
        level = _shading(first * ratio, second, is_open)[..., None] * ratio
        contrast, is_believed = _contrast(first * level, second)
        gain = contrast[..., None] * level
        offset = np.median(first[::2, ::2], axis=(0, 1)) * (level - gain)  # the shelf keeps its level
        for window, limit in _PASSES:
            error = second - gain * first - offset
            weight = is_believed * np.maximum(1 - (largest(np.abs(error)) / limit) ** 2, 0) ** 2
            offset += _around(weight[..., None] * error, window) / (_around(weight, window) + 0.03)[..., None]
        return cls(gain, offset)

    def __call__(self, image: Array) -> Array:
        gain, offset = (cv2.resize(field, size_of(image)) for field in (self.gain, self.offset))
        return np.clip(gain * image + offset, 0, 255)

    def at(self, place: Array, crop: Image) -> Image:
        """A crop in this light. `place` is its box, as fractions of the picture."""
        cells = boxes.region(whole_pixels(boxes.scale(place, (1, 1), size_of(self.gain)), size_of(self.gain)))
        return Light(self.gain[cells], self.offset[cells])(crop).astype(np.uint8)


def _shading(first: Array, second: Array, is_open: Array) -> Array:
    """How many times brighter each cell is, as the open shelf around it says, however deep the shadow."""
    change = np.log((second.sum(axis=2) + 12) / (first.sum(axis=2) + 12))
    is_smooth = np.abs(change - cv2.blur(change, (3, 3))) < _SMOOTH
    # A plain product that nobody knows of is smooth too, but it is small and its edges fence it in.
    _, parts, sizes, _ = cv2.connectedComponentsWithStats((is_open & is_smooth).astype(np.uint8), connectivity=4)
    weight = ((sizes[:, 4] > _WIDE * change.size)[parts] & (parts > 0)).astype(np.float32)
    shading = np.zeros_like(change)
    for window in (41, 21, 11, 5, 3):
        shading += _around(weight * (change - shading), window) / (_around(weight, window) + 0.02)
    return np.exp(shading)


def _contrast(first: Array, second: Array) -> tuple[Array, Array]:
    """For each cell, how many times sharper the second picture is, and whether both show the same print."""
    old, new = (image - cv2.blur(image, (5, 5)) for image in (first, second))
    before, now, shared = (cv2.blur((a * b).sum(axis=2) / 3, (3, 3)) for a, b in ((old, old), (new, new), (old, new)))
    correlation = shared / np.sqrt(np.abs(before * now) + 1e-3)
    is_alike = (correlation > _ALIKE) & (np.maximum(before, now) > _PRINTED)
    is_unlike = (correlation < _UNLIKE) & (np.maximum(before, now) > _PRINTED)
    ratios = np.clip(shared / (before + 1e-3), *_CONTRASTS)
    contrast = np.full_like(ratios, np.median(ratios[is_alike]) if is_alike.mean() > 0.01 else 1)
    weight = is_alike * np.minimum(before / 50, 1)
    for window in (21, 7):
        contrast += _around(weight * (ratios - contrast), window) / (_around(weight, window) + 0.03)
    return contrast, cv2.dilate(is_unlike.astype(np.uint8), np.ones((3, 3), np.uint8)) == 0


def _around(values: Array, window: int) -> Array:
    return cv2.blur(cv2.blur(values, (window, window)), (window, window))
