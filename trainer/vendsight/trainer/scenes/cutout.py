"""Cutting a product out of its photograph, given only its box."""

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.images import size_of
from vendsight.core.recognition.silhouette import silhouette
from vendsight.trainer.scenes.bare import against
from vendsight.trainer.scenes.canvas import Piece, corners
from vendsight.trainer.scenes.scene import Scene

_LEAST_SPAN = 0.7  # of the box, each way
_LEAST_FILL = 0.25


def cut_out(scene: Scene, row: int, shelf: Image | None = None) -> Piece:
    """The product without the shelf and the neighbours around it, or its whole box where no silhouette fits the box."""
    patch, class_id = scene.image[boxes.region(scene.xyxy[row])], int(scene.class_id[row])
    size = np.array(size_of(patch))
    contrast = None if shelf is None else against(scene, shelf)
    alpha = silhouette(
        scene.image if contrast is None else contrast, scene.xyxy[row], np.delete(scene.xyxy, row, axis=0)
    )
    hull: Array = cv2.convexHull(cv2.findNonZero(alpha)).reshape(-1, 2)
    span = np.ptp(hull, axis=0)
    if (span + 1 < _LEAST_SPAN * size).any() or cv2.contourArea(hull) < _LEAST_FILL * size.prod():
        return Piece(cv2.cvtColor(patch, cv2.COLOR_BGR2BGRA), corners(np.array([0.0, 0, *size])), class_id)
    outline = (hull - hull.min(axis=0)) / span * size  # touches the labelled box on all four sides
    return Piece(np.dstack([patch, alpha]), outline, class_id)
