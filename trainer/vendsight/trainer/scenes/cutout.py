"""Cutting a product out of its photograph, given only its box."""

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.trainer.scenes.canvas import Piece, corners
from vendsight.trainer.scenes.scene import Scene

_BINS = [12, 24, 24]  # coarse in lightness, so that shadows count as background


def cut_out(scene: Scene, row: int) -> Piece:
    """The product without the shelf around it, or its whole box where no silhouette fits the box."""
    patch = scene.image[boxes.region(scene.xyxy[row])]
    height, width = patch.shape[:2]
    contours = _contours(scene, row)
    hull = cv2.convexHull(np.vstack(contours))[:, 0] if contours else np.zeros((1, 2), np.int32)
    span = np.ptp(hull, axis=0)
    if (span + 1 < 0.92 * np.array([width, height])).any() or cv2.contourArea(hull) < 0.35 * width * height:
        whole = np.dstack([patch, np.full((height, width), 255, np.uint8)])
        return Piece(whole, corners(np.array([0.0, 0, width, height])), int(scene.class_id[row]))
    alpha = cv2.drawContours(np.zeros((height, width), np.uint8), contours, -1, [255], cv2.FILLED)
    # Print in the shelf's own colour must not leave a hole, so the middle is always kept.
    cv2.fillConvexPoly(alpha, np.rint(0.85 * hull + 0.15 * hull.mean(axis=0)).astype(np.int32), [255])
    alpha = cv2.blur(cv2.dilate(alpha, np.ones((2, 2), np.uint8)), (2, 2), anchor=(0, 0))
    outline = (hull - hull.min(axis=0)) / span * [width, height]  # touches the labelled box on all four sides
    return Piece(np.dstack([patch, alpha]), outline, int(scene.class_id[row]))


def _contours(scene: Scene, row: int) -> list[Array]:
    """Around the colours that are commoner inside the box than on the bare shelf beside it."""
    around = boxes.region(boxes.grow(scene.xyxy[row], 0.25))
    bare = np.full(scene.image.shape[:2], 255, np.uint8)
    for xyxy in scene.xyxy:
        bare[boxes.region(xyxy)] = 0
    if cv2.countNonZero(bare[around]) < 50:
        return []
    inside = cv2.cvtColor(scene.image[boxes.region(scene.xyxy[row])], cv2.COLOR_BGR2Lab)
    outside = cv2.cvtColor(scene.image[around], cv2.COLOR_BGR2Lab)[bare[around] > 0]
    inside_bins, outside_bins = _bins(inside), _bins(outside)
    shares = [np.bincount(bins.ravel(), minlength=np.prod(_BINS)) / bins.size for bins in (inside_bins, outside_bins)]
    product = (shares[0] > 1.5 * shares[1])[inside_bins].astype(np.uint8)
    product = cv2.morphologyEx(product, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    contours = cv2.findContours(product, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    return [contour for contour in contours if cv2.contourArea(contour) > 0.04 * product.size]


def _bins(lab: Array) -> Array:
    levels = lab.astype(np.int32) * _BINS >> 8
    return (levels[..., 0] * _BINS[1] + levels[..., 1]) * _BINS[2] + levels[..., 2]
