"""Finding how far a door's slam has shaken the camera."""

import cv2
import numpy as np

from vendsight.core.arrays import Array, Image
from vendsight.core.images import size_of

_CORNERS, _LEAST_CORNERS = 200, 10
_STILL = 0.2  # pixels
_AGREEING = 0.4  # share of the corners


def find_shake(before: Image, now: Image, open_shelf: Array) -> Array | None:
    """The 2×3 matrix that takes `before` onto `now`; None if the camera has not stirred, or nothing shows it.

    The shelf's own corners are asked first, since every product may have been moved.
    """
    first, second = _texture(before), _texture(now)
    for mask in (open_shelf, np.ones_like(open_shelf)):
        corners = cv2.goodFeaturesToTrack(
            before[..., 1].copy(), _CORNERS, 0.005, max(first.shape) / 60, mask=mask.astype(np.uint8)
        )
        if corners is None or len(corners) < _LEAST_CORNERS:
            continue
        there, found, error = cv2.calcOpticalFlowPyrLK(first, second, corners, corners.copy(), winSize=(15, 15))
        good = (found.ravel() > 0) & (error.ravel() < 20)
        if good.sum() < _LEAST_CORNERS:
            continue
        matrix, inliers = cv2.estimateAffinePartial2D(corners[good], there[good], ransacReprojThreshold=1)
        if matrix is not None and inliers.sum() >= max(_LEAST_CORNERS, _AGREEING * len(corners)):
            return matrix if reach(matrix, size_of(now)) >= _STILL else None
    return None


def reach(matrix: Array, size_wh: tuple[int, int]) -> float:
    """How far the matrix moves the picture's corners, at most."""
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * size_wh
    return float(np.linalg.norm(corners @ matrix[:, :2].T + matrix[:, 2] - corners, axis=1).max())


def shaken(image: Array, matrix: Array) -> Array:
    return cv2.warpAffine(image, matrix, size_of(image), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _texture(image: Image) -> Array:
    """Grey, at one contrast everywhere, so that corners can be followed through a change of light."""
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32)
    detail = grey - cv2.blur(grey, (15, 15))
    return cv2.convertScaleAbs(np.maximum(128 + 50 * detail / (cv2.blur(np.abs(detail), (15, 15)) + 4), 0))
