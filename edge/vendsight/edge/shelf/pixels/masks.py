"""Boolean maps of a picture, and boxes on them."""

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Size
from vendsight.core.recognition.palette import centred

_MIDDLE = centred(16)


def opened(mask: Array, side: int = 3) -> Array:
    """Without specks and thin lines."""
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((side, side), np.uint8)) > 0


def closed(mask: Array, side: int = 5) -> Array:
    """Without pinholes and cracks."""
    return cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((side, side), np.uint8)) > 0


def covered(shape: tuple[int, ...], xyxy: Array, margin: float = 0) -> Array:
    mask = np.zeros(shape, bool)
    for box in boxes.grow(xyxy, margin):
        mask[boxes.region(box)] = True
    return mask


def shares_of_parts(mask: Array, area: Array) -> Array:
    """For each pixel of the mask, the share of its connected part that lies in `area`; elsewhere 0."""
    count, parts = cv2.connectedComponents(mask.astype(np.uint8))
    inside, sizes = (np.bincount(parts[pixels], minlength=count) for pixels in (area & mask, mask))
    return (inside / np.maximum(sizes, 1)).astype(np.float32)[parts]


def patches_of(mask: Array, least_area: float) -> Array:
    """(N, 4) boxes around the mask's parts that are large enough to be some of a product."""
    parts = cv2.connectedComponentsWithStats(opened(mask, 5).astype(np.uint8))[2][1:]
    large = parts[parts[:, 4] >= least_area]
    return np.hstack([large[:, :2], large[:, :2] + large[:, 2:4]]).astype(np.float32)


def whole_pixels(xyxy: Array, size_wh: Size) -> Array:
    """Boxes inside the picture, each at least a pixel wide and high."""
    low = np.clip(np.rint(xyxy[..., :2]), 0, np.subtract(size_wh, 1))
    return np.concatenate([low, np.clip(np.rint(xyxy[..., 2:]), low + 1, size_wh)], axis=-1)


def middle_of(xyxy: Array) -> Array:
    """Weights over a box's region that fall towards its rim."""
    rows, columns = boxes.region(xyxy)
    return cv2.resize(_MIDDLE, (columns.stop - columns.start, rows.stop - rows.start))


def share_of(mask: Array, xyxy: Array) -> float:
    """How much of a box's middle the mask covers."""
    weights = middle_of(xyxy)
    return float((weights * mask[boxes.region(xyxy)]).sum() / weights.sum())
