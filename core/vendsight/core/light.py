"""The colour and the haze of a picture's light. No I/O."""

import cv2
import numpy as np

from vendsight.core.arrays import Array, Image

_BLACK, _SHELF = 1, 70  # percentiles; the second is above most products, and below the lamps
_OTHER_LIGHT = 0.15  # in the logarithm of a channel's level
_HAZE = 15  # grey levels by which black has risen


def light_of(image: Image) -> Array:
    """(2, 3): the levels of the darkest places and of the shelf, in blue, green and red."""
    small = cv2.resize(image, (96, 64), interpolation=cv2.INTER_NEAREST)
    return np.percentile(small, [_BLACK, _SHELF], axis=(0, 1)) + 1


def in_light(image: Image, wanted: Array) -> Image | None:
    """The picture as it would be under another lamp; None if its own is much the same."""
    gains = wanted[1] / light_of(image)[1]
    is_other = np.abs(np.log(gains)).max() >= _OTHER_LIGHT
    return cv2.transform(image, np.diag(gains).astype(np.float32)) if is_other else None


def without_haze(image: Image, wanted: Array) -> Image | None:
    """As `in_light`, for a picture that has nothing dark in it. That may be fog, or only a shelf of pale products."""
    black, shelf = light_of(image)
    haze = np.minimum(black - wanted[0] * shelf / wanted[1], 0.7 * shelf)
    if haze.min() < _HAZE:
        return None
    gains = wanted[1] / (shelf - haze)
    return cv2.transform(image, np.column_stack([np.diag(gains), -gains * haze]).astype(np.float32))
