"""Where two pictures of one view differ, once they are aligned and in the same light."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from vendsight.core.arrays import Array
from vendsight.edge.shelf.pixels.masks import shares_of_parts

_WINDOW = 5, 5
_CONTRAST = 1.8  # print may fade or sharpen this many times, as behind fog, and still be the same print
_NOISE = 4.0  # energy of detail, in squared grey levels, that a good camera shows on a plain shelf
_COLOUR, _TINT = 14, 9  # grey levels: in all, and apart from what a shadow explains
_SHADOW = 0.62  # the least that one leaves of the light
_SHARP_SHARE = 0.12  # of a patch of changed colour; with less changed print in it, it is only light
_MEAN = np.full((1, 3), 1 / 3, np.float32)


class Picture:
    """A float32 image, split into its colours and its print."""

    def __init__(self, image: Array) -> None:
        self.image = image
        self.colours = cv2.GaussianBlur(image, (0, 0), 0.8)
        self.detail = self.colours - cv2.GaussianBlur(image, (0, 0), 2)
        self.energy = np.abs(_product(self.detail, self.detail))  # running sums can leave it just under 0

    @cached_property
    def grey(self) -> Array:
        return cv2.transform(self.colours, _MEAN)


@dataclass(frozen=True, eq=False)
class Difference:
    """Boolean maps, and the energy of detail that is only noise."""

    changed: Array
    printed: Array  # where the first picture has print
    same_print: Array  # and where the second has the very same
    noise: float

    @classmethod
    def between(cls, before: Picture, now: Picture, noise: float | None = None) -> "Difference":
        """Unless the noise is given, most of the picture must be unchanged."""
        shared = _product(before.detail, now.detail)
        gain = np.clip(np.sqrt((now.energy + 0.1) / (before.energy + 0.1)), 1 / _CONTRAST, _CONTRAST)
        total = now.energy / gain + before.energy * gain
        unlike = total - 2 * shared
        noise = noise or max(_NOISE, 6 * float(np.quantile(unlike[::4, ::4], 0.3)))
        reprinted = unlike > 0.4 * total + noise
        changed = reprinted | (shares_of_parts(_recoloured(before, now), reprinted) > _SHARP_SHARE)
        printed = before.energy > 2 * noise
        return cls(changed, printed, printed & (unlike < 0.25 * total) & ~changed, noise)


def refocused(before: Picture, now: Picture) -> Array:
    """Where there is print in both, and from afar it looks the same, as when the lens hunts for its focus."""
    from_afar = largest(np.abs(cv2.GaussianBlur(now.image - before.image, (0, 0), 3)))
    return (from_afar < _COLOUR) & (np.minimum(before.energy, now.energy) > _NOISE)


def _product(first: Array, second: Array) -> Array:
    return cv2.blur(cv2.transform(first * second, _MEAN), _WINDOW)


def _recoloured(before: Picture, now: Picture) -> Array:
    shade = np.clip((now.grey + 8) / (before.grey + 8), _SHADOW, 1 / _SHADOW)
    slack = 1.5 * np.sqrt(np.minimum(before.energy, now.energy)) + 0.03 * now.grey  # edges never quite line up
    plain = largest(cv2.absdiff(now.colours, before.colours))
    unshaded = largest(cv2.absdiff(now.colours + 8, (before.colours + 8) * cv2.merge([shade] * 3)))
    return (plain > _COLOUR + slack) & (unshaded > _TINT + slack)


def largest(image: Array) -> Array:
    """Of the three channels."""
    blue, green, red = cv2.split(image)
    return cv2.max(cv2.max(blue, green), red)
