"""Laying pieces of pictures on one another while keeping the labels true."""

from dataclasses import dataclass

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image, Size
from vendsight.core.images import size_of
from vendsight.trainer.scenes.scene import Scene

_MOST_HIDDEN = 0.2  # of a box, under or over the others
_LEAST_ON_CANVAS = 0.7


@dataclass(frozen=True, eq=False)
class Piece:
    """A product or a patch of background, ready to paste."""

    bgra: Array
    outline: Array  # (K, 2) points around what it shows, in its own pixels
    class_id: int | None = None  # None for background
    has_margin: bool = False  # opaque beyond the outline, where unlabelled neighbours may lie
    rough: bool = False
    sharp: Array | None = None  # `bgra` with more pixels, for pasting it larger than it was photographed

    @property
    def size(self) -> Size:
        return size_of(self.bgra)


def corners(xyxy: Array) -> Array:
    return xyxy[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)


def pose(size_wh: Size, centre_xy: Array, scale: float = 1, degrees: float = 0, mirror: bool = False) -> Array:
    """The 2×3 matrix that scales and turns a picture about its middle and puts that at `centre_xy`."""
    cos, sin = np.cos(np.radians(degrees)) * scale, np.sin(np.radians(degrees)) * scale
    linear = np.array([[cos, -sin], [sin, cos]]) * [-1 if mirror else 1, 1]
    return np.column_stack([linear, centre_xy - linear @ np.divide(size_wh, 2)])


def bounds(points: Array, matrix: Array) -> Array:
    moved = points @ matrix[:, :2].T + matrix[:, 2]
    return np.concatenate([moved.min(axis=0), moved.max(axis=0)])


def warp(image: Array, matrix: Array, window: Array, under: Array | None = None) -> Array:
    """The part of the moved image inside `window`. Matrices count from pixel edges, OpenCV from their centres."""
    shifted = matrix.copy()
    shifted[:, 2] += matrix[:, :2].sum(axis=1) / 2 - 0.5 - window[:2]
    size = int(window[2] - window[0]), int(window[3] - window[1])
    if under is None:
        return cv2.warpAffine(image, shifted, size)
    return cv2.warpAffine(image, shifted, size, under.copy(), borderMode=cv2.BORDER_TRANSPARENT)


class Canvas:
    def __init__(self, backdrop: Image) -> None:
        self.image = backdrop
        self.size = size_of(backdrop)
        self._ignore = np.zeros(backdrop.shape[:2], np.uint8)
        self.xyxy = np.zeros((0, 4))
        self._class_ids: list[int] = []
        self._rough: list[bool] = []

    @classmethod
    def over(cls, scene: Scene) -> "Canvas":
        """For adding to a scene."""
        canvas = cls(scene.image.copy())
        if scene.ignore is not None:
            canvas._ignore |= scene.ignore
        for xyxy, class_id in zip(scene.xyxy, scene.class_id.tolist(), strict=True):
            canvas._label(xyxy, class_id, rough=False)
        return canvas

    def has_room(self, piece: Piece, matrix: Array, most_hidden: float = _MOST_HIDDEN) -> bool:
        """Whether a product would stay in view, and leave the others in view."""
        box = bounds(piece.outline, matrix)[None]
        if boxes.share_inside(box, np.array([[0, 0, *self.size]]))[0, 0] < _LEAST_ON_CANVAS:
            return False
        cover = self._extent(piece, matrix)[None] if piece.has_margin else box
        return (
            boxes.share_inside(self.xyxy, cover).max(initial=0) <= most_hidden
            and boxes.share_inside(box, self.xyxy).sum() <= most_hidden
        )

    def paste(self, piece: Piece, matrix: Array) -> None:
        window = np.rint(boxes.clip(self._extent(piece, matrix), self.size))
        if (window[2:] <= window[:2]).any():
            return
        moved, place = warp(piece.bgra, matrix, window), boxes.region(window)
        alpha = moved[..., 3].astype(np.float32)
        colours = cv2.cvtColor(moved, cv2.COLOR_BGRA2BGR)
        self.image[place] = cv2.blendLinear(colours, self.image[place], alpha, 255 - alpha)
        if piece.class_id is None:
            return
        if piece.has_margin:
            self._ignore[place] |= moved[..., 3]
        self._label(boxes.clip(bounds(piece.outline, matrix), self.size), piece.class_id, piece.rough)

    def lay(self, scene: Scene, matrix: Array, window: Array) -> None:
        """Put a whole photograph into a window. A product cut down to a sliver is ignored, not called background."""
        if (window[2:] <= window[:2]).any():
            return
        place = boxes.region(window)
        self.image[place] = warp(scene.image, matrix, window, under=self.image[place])
        for xyxy, class_id in zip(scene.xyxy, scene.class_id, strict=True):
            whole = bounds(corners(xyxy), matrix)
            seen = np.clip(whole, np.tile(window[:2], 2), np.tile(window[2:], 2))
            if boxes.area(seen) > 0.35 * boxes.area(whole):
                self._label(seen, int(class_id), rough=False)
            else:
                self._ignore[boxes.region(seen)] = 1

    def scene(self) -> Scene:
        for xyxy in self.xyxy:
            self._ignore[boxes.region(xyxy)] = 0
        class_id, rough = np.array(self._class_ids, np.int64), np.array(self._rough, bool)
        return Scene(self.image, self.xyxy.astype(np.float32), class_id, self._ignore, rough)

    def _label(self, xyxy: Array, class_id: int, rough: bool) -> None:
        self.xyxy = np.vstack([self.xyxy, xyxy])
        self._class_ids.append(class_id)
        self._rough.append(rough)

    @staticmethod
    def _extent(piece: Piece, matrix: Array) -> Array:
        return bounds(corners(np.array([0, 0, *piece.size])), matrix)
