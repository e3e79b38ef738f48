"""Telling a changed shelf from sensor noise, in a small fraction of the time that detecting takes."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import cv2

from vendsight.core.arrays import Image, Size
from vendsight.core.detections import Detections
from vendsight.core.detector import Detector
from vendsight.core.images import size_of

_FINE, _COARSE = 14, 5  # grey levels, in a cell of 16 samples and in a block of 16 cells


@dataclass(frozen=True, eq=False)
class Outline:
    """A frame as two small colour grids: one for a small sharp change, one for a faint wide one."""

    fine: Image
    coarse: Image
    size: Size

    @classmethod
    def of(cls, frame: Image, imgsz: int = 640) -> "Outline":
        """A cell is no larger than the detector's finest, so nothing that it could find fits between two."""
        blocks = [max(round(max(imgsz, 640) / 32 * side / max(frame.shape[:2])), 1) for side in size_of(frame)]
        samples = cv2.resize(frame, (16 * blocks[0], 16 * blocks[1]), interpolation=cv2.INTER_NEAREST)
        fine = _quartered(samples)
        return cls(fine, _quartered(fine), size_of(frame))

    def differs(self, other: "Outline | None") -> bool:
        return (
            other is None
            or other.size != self.size
            or cv2.norm(self.fine, other.fine, cv2.NORM_INF) > _FINE
            or cv2.norm(self.coarse, other.coarse, cv2.NORM_INF) > _COARSE
        )


def _quartered(image: Image) -> Image:
    for _ in range(2):  # halving has a fast path in OpenCV
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return image


class ChangeGate:
    """Says when a frame differs enough to be looked at anew. It compares with the last such, so slow changes add up."""

    def __init__(self, refresh_seconds: float = 5, clock: Callable[[], float] = time.monotonic) -> None:
        self._refresh_seconds, self._clock = refresh_seconds, clock
        self._last: Outline | None = None
        self._due = 0.0

    def admits(self, outline: Outline) -> bool:
        if not (outline.differs(self._last) or self._clock() >= self._due):
            return False
        self._last, self._due = outline, self._clock() + self._refresh_seconds
        return True


class GatedDetector:
    """A detector for one camera, which gives its last answer again while nothing has changed."""

    def __init__(self, detector: Detector, refresh_seconds: float = 5) -> None:
        self._detector, self._gate = detector, ChangeGate(refresh_seconds)
        self._last: Detections | None = None

    def __call__(self, frame_bgr: Image) -> Detections:
        if self._gate.admits(Outline.of(frame_bgr, self._detector.manifest.imgsz)) or self._last is None:
            self._last = self._detector(frame_bgr)
        return self._last
