"""Telling when a scene has come to rest, which keeps hands and faces out of samples."""

import cv2

from vendsight.core.arrays import Image

_GRID = 32
_CHANGE = 14  # grey levels in one cell; sensor noise averages out far below it


class Settling:
    def __init__(self, frames: int) -> None:
        self._needed, self._still_for = frames, 0
        self._resting: Image | None = None  # the first of the still frames, so that slow movement adds up
        self._reported: Image | None = None

    def is_new_scene(self, image: Image, is_still: bool) -> bool:
        """True once for each scene that has settled and differs from the last such. A photograph is settled."""
        coarse = cv2.resize(image, (_GRID * 4, _GRID * 4), interpolation=cv2.INTER_NEAREST)
        grid = cv2.resize(coarse, (_GRID, _GRID), interpolation=cv2.INTER_AREA)
        if _differs(grid, self._resting):
            self._resting, self._still_for = grid, 0
        self._still_for += 1
        if (is_still or self._still_for >= self._needed) and _differs(grid, self._reported):
            self._reported = grid
            return True
        return False


def _differs(grid: Image, other: Image | None) -> bool:
    return other is None or cv2.norm(grid, other, cv2.NORM_INF) > _CHANGE
