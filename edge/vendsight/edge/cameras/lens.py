"""From what a camera sends to the part of the shelf that counts, upright."""

from functools import cache

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image, Size
from vendsight.core.images import size_of
from vendsight.edge.config import CameraSettings

_TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


class Lens:
    def __init__(self, settings: CameraSettings) -> None:
        self._settings = settings
        self._maps = cache(self._undistortion)

    def __call__(self, image: Image) -> Image:
        if self._settings.fisheye:
            first, second = self._maps(size_of(image))
            image = cv2.remap(image, first, second, cv2.INTER_LINEAR)
        if self._settings.rotate:
            image = cv2.rotate(image, _TURNS[self._settings.rotate])
        return image[boxes.region(np.multiply(self._settings.region, size_of(image) * 2))]

    def _undistortion(self, size_wh: Size) -> tuple[Array, Array]:
        fisheye = self._settings.fisheye
        assert fisheye
        (fx, fy), (cx, cy) = fisheye.focal, fisheye.centre
        matrix, distortion = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.array(fisheye.distortion)
        return cv2.fisheye.initUndistortRectifyMap(matrix, distortion, np.eye(3), matrix, size_wh, cv2.CV_16SC2)
