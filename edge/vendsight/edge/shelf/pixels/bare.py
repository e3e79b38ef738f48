"""Telling the shelf from whatever lies on it."""

from dataclasses import dataclass

import cv2
import numpy as np

from vendsight.core.arrays import Array
from vendsight.core.images import size_of
from vendsight.edge.shelf.pixels.difference import Difference, Picture, largest
from vendsight.edge.shelf.pixels.masks import closed, opened

_TILES = 10  # along the long side; a pixel is compared with the shelf in its own tile and those around it
_BINS = 3, 12, 9, 9  # print, lightness, red against green, yellow against blue
_PRINT = 6, 40  # energy at which faint and bold print begin
_USUAL, _COMMON = 0.02, 0.2  # shares of the nearby shelf that look like a pixel


@dataclass(frozen=True, eq=False)
class Bare:
    """The shelf as it last looked wherever nothing lay on it."""

    image: Array  # float32
    known: Array  # bool

    @classmethod
    def unknown(cls, image: Array) -> "Bare":
        return cls(image, np.zeros(image.shape[:2], bool))

    def updated(self, image: Array, clear: Array) -> "Bare":
        return Bare(cv2.copyTo(image, clear.astype(np.uint8), self.image.copy()), self.known | clear)

    def things_on(self, picture: Picture, clear: Array) -> Array:
        """Where the picture shows something else than the shelf. `clear` is where it surely shows the shelf.

        Where the shelf has never been seen, it is taken to look like the shelf nearby.
        """
        share = _share_alike(picture, clear)
        things = share < _USUAL
        if self.known.any():
            remembered = Picture(cv2.copyTo(self.image, self.known.astype(np.uint8), picture.image.copy()))
            is_plain = (share > _COMMON) & (picture.energy < _PRINT[0])
            inside = cv2.erode(self.known.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0
            things = np.where(inside, Difference.between(remembered, picture).changed & ~is_plain, things)
        return opened(closed(things, 3))

    def new_slope(self, picture: Picture) -> Array:
        """How steep the picture is, beyond any edge that the shelf is known to have."""
        own = cv2.dilate(_slope(cv2.GaussianBlur(self.image, (0, 0), 0.8)), np.ones((3, 3), np.uint8))
        return _slope(picture.colours) - 1.5 * own * self.known


def surroundings(picture: Picture, clear: Array, items: Array) -> Array:
    """What the camera sees beyond the shelf, such as the floor: at the rim, and unlike the shelf around the products.

    `items` is where they lie.
    """
    reach = max(clear.shape) // 20
    around = clear & (cv2.dilate(items.astype(np.uint8), np.ones((reach, reach), np.uint8)) > 0)
    if around.sum() < reach**2:
        return np.zeros_like(clear)
    darkest, lightest = np.quantile(picture.grey[around], [0.05, 0.95])
    is_unlike = (picture.grey < 0.7 * darkest) | (picture.grey > 1.3 * lightest)
    is_unlike |= picture.energy > max(_PRINT[1], 2 * np.quantile(picture.energy[around], 0.8))
    count, parts = cv2.connectedComponents(opened(closed(is_unlike & ~items, 9), 7).astype(np.uint8))
    at_rim = np.bincount(np.concatenate([parts[0], parts[-1], parts[:, 0], parts[:, -1]]), minlength=count) > 0
    beyond = cv2.dilate((at_rim[parts] & (parts > 0)).astype(np.uint8), np.ones((reach // 2, reach // 2), np.uint8))
    return (beyond > 0) & ~items


def _slope(image: Array) -> Array:
    """Grey levels across three pixels."""
    return largest(cv2.morphologyEx(image, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))))


def _share_alike(picture: Picture, clear: Array) -> Array:
    blue, green, red = cv2.split(cv2.log(picture.colours + 12))
    steps = [
        (picture.energy > _PRINT[0]).astype(int) + (picture.energy > _PRINT[1]),
        (((blue + green + red) / 3 - 2.5) * 3.9).astype(int),
    ]
    for tint in (red - green, (red + green) / 2 - blue):
        usual = np.median(tint[clear][::16]) if clear.any() else 0
        steps.append(((tint - usual) * 16 + 4.5).astype(int))
    bins = np.ravel_multi_index(steps, _BINS, mode="clip")
    width, height = size_of(bins)
    step, count = -(-max(width, height) // _TILES), int(np.prod(_BINS))
    rows, columns = -(-height // step), -(-width // step)
    cells = ((np.arange(height) // step)[:, None] * columns + np.arange(width) // step) * count + bins
    counts = np.bincount(cells[clear], minlength=rows * columns * count).astype(np.float32)
    counts = counts.reshape(rows, columns, *_BINS)
    counts = _with_neighbours(counts, 0, 1) + 0.01 * counts.sum(axis=(0, 1))
    shares = counts / (counts.sum(axis=(2, 3, 4, 5), keepdims=True) + 1)
    shares = _with_neighbours(shares, 3, 4, 5)
    shares[:, :, :, :-1] = np.maximum(shares[:, :, :, :-1], shares[:, :, :, 1:])  # in a product's shadow
    return shares.ravel()[cells]


def _with_neighbours(counts: Array, *axes: int) -> Array:
    for axis in axes:
        moved = np.moveaxis(counts, axis, 0)
        total = moved.copy(order="K")
        total[1:] += moved[:-1]
        total[:-1] += moved[1:]
        counts = np.moveaxis(total, 0, axis)
    return counts
