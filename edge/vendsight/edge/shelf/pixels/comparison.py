"""Everything that two pictures of one shelf say about it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from vendsight.core.arrays import Array, Image
from vendsight.core.images import size_of
from vendsight.edge.shelf.pixels.alignment import find_shake, reach, shaken
from vendsight.edge.shelf.pixels.bare import Bare, surroundings
from vendsight.edge.shelf.pixels.difference import Difference, Picture, refocused
from vendsight.edge.shelf.pixels.lighting import Light
from vendsight.edge.shelf.pixels.masks import closed, covered, opened, shares_of_parts

_MOST_SHAKE = 0.025  # of the long side; beyond it, near things move against far ones
_LEAST_PRINT = 0.01  # of the picture, on the open shelf, for it to show that the camera has moved
_MOST_CHANGED = 0.5  # of that print
_BLACK, _WHITE = 10, 240
_NEARLY_ALL = 0.85


@dataclass(frozen=True, eq=False)
class Comparison:
    """Maps in the pixels of the newer picture, onto which the older has been moved, in the newer's light."""

    shake: Array  # 2×3
    light: Light
    before: Picture
    now: Picture
    bare: Bare
    difference: Difference
    changed: Array
    clear: Array  # unchanged, and in nobody's box
    outside: Array  # beyond the shelf

    @classmethod
    def of(cls, before: Image, now: Image, bare: Bare, any_xyxy: Array, sure_xyxy: Array) -> "Comparison | None":
        """None if the camera has moved. The boxes are around what may lie on the shelf, and what surely does."""
        first, second = before.astype(np.float32), now.astype(np.float32)
        open_shelf, seen_twice = ~covered(now.shape[:2], any_xyxy, 0.05), np.ones(now.shape[:2], bool)
        if (shake := find_shake(before, now, open_shelf)) is None:
            shake = np.eye(2, 3)
        elif reach(shake, size_of(now)) > _MOST_SHAKE * max(now.shape):
            return None
        else:
            first = shaken(first, shake)
            seen_twice = cv2.erode(_shaken_mask(seen_twice, shake).astype(np.uint8), np.ones((5, 5), np.uint8)) > 0
            bare = Bare(shaken(bare.image, shake), _shaken_mask(bare.known, shake))
        light = Light.between(first, second, open_shelf)
        old, new = Picture(light(first)), Picture(second)
        difference = Difference.between(old, new)
        fixtures = open_shelf & difference.printed
        if fixtures.mean() > _LEAST_PRINT and difference.changed[fixtures].mean() > _MOST_CHANGED:
            return None
        changed = opened(closed(difference.changed & seen_twice))
        clear, items = open_shelf & ~changed, covered(now.shape[:2], sure_xyxy)
        outside = surroundings(old, open_shelf, items) & surroundings(new, open_shelf, items)
        # Feet pass the door in every sale, a lamp's burnt-out edges follow no change of light, and a lens hunts for its
        # focus. None is a change of the shelf.
        lamps = _near_white(first, old.image, second) & open_shelf
        for harmless in (outside | lamps, refocused(old, new)):
            changed &= shares_of_parts(changed, harmless) < _NEARLY_ALL
        return cls(shake, light, old, new, Bare(light(bare.image), bare.known), difference, changed, clear, outside)

    @cached_property
    def things_before(self) -> Array:
        """What is not shelf."""
        return self.bare.things_on(self.before, self.clear)

    @cached_property
    def things_now(self) -> Array:
        return self.bare.things_on(self.now, self.clear)

    @cached_property
    def blind(self) -> Array:
        """Where the picture is burnt out or black, which says nothing of what is there."""
        return (self.now.grey > _WHITE) | (self.now.grey < _BLACK)

    @cached_property
    def new_slope(self) -> Array:
        return self.bare.new_slope(self.now)

    def moved_boxes(self, xyxy: Array) -> Array:
        """From the older picture into the newer."""
        middle = (xyxy[:, :2] + xyxy[:, 2:]) / 2
        return xyxy + np.tile(middle @ self.shake[:, :2].T + self.shake[:, 2] - middle, 2)


def _near_white(*images: Array) -> Array:
    is_white = np.any([cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) > _WHITE for image in images], axis=0)
    return cv2.dilate(is_white.astype(np.uint8), np.ones((13, 13), np.uint8)) > 0


def _shaken_mask(mask: Array, shake: Array) -> Array:
    return cv2.warpAffine(mask.astype(np.uint8), shake, size_of(mask), flags=cv2.INTER_NEAREST) > 0
