"""Which pixels of a box are the product itself, and not the shelf or a neighbour. No I/O."""

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.images import size_of

_AREA = 2500  # pixels that a box is shrunk to, since GrabCut's time grows with them
_AROUND = 0.15
_BINS = [12, 24, 24]  # of Lab; coarse in lightness, so that shadows count as shelf


def silhouette(image: Image, xyxy: Array, neighbours_xyxy: Array) -> Array:
    """A uint8 mask, 255 on the product, in the shape of the box's region. It is never empty."""
    reach = np.rint(boxes.clip(boxes.grow(xyxy, _AROUND), size_of(image)))
    zoom = min(np.sqrt(_AREA / boxes.area(xyxy)), 1)
    patch = image[boxes.region(reach)]
    small_wh = max(round(patch.shape[1] * zoom), 4), max(round(patch.shape[0] * zoom), 4)
    small = cv2.resize(patch, small_wh, interpolation=cv2.INTER_AREA)
    own, *others = boxes.scale(np.vstack([xyxy, neighbours_xyxy]) - np.tile(reach[:2], 2), size_of(patch), small_wh)
    mask = _grab(small, own, others)[boxes.region(own)]
    whole = size_of(image[boxes.region(xyxy)])
    if not mask.any():
        return np.full(whole[::-1], 255, np.uint8)
    smooth = cv2.blur(cv2.dilate(_solid(mask), np.ones((2, 2), np.uint8)), (2, 2), anchor=(0, 0))
    return cv2.resize(smooth, whole, interpolation=cv2.INTER_LINEAR)


def _grab(image: Image, own: Array, others: list[Array]) -> Array:
    inside, shared = np.zeros((2, *image.shape[:2]), bool)
    inside[boxes.region(own)] = True
    for xyxy in others:
        shared[boxes.region(boxes.grow(xyxy, -0.03))] = True
    if inside.sum() < 30 or (~inside).sum() < 30:
        return inside.astype(np.uint8)
    levels = cv2.cvtColor(image, cv2.COLOR_BGR2Lab).astype(np.int32) * _BINS >> 8
    bins = (levels[..., 0] * _BINS[1] + levels[..., 1]) * _BINS[2] + levels[..., 2]
    bare = ~inside & ~shared
    within, beyond, shelf = (
        np.bincount(bins[part], minlength=np.prod(_BINS)) / max(part.sum(), 1) for part in (inside, ~inside, bare)
    )
    marks = np.where(inside, cv2.GC_PR_BGD, cv2.GC_BGD).astype(np.uint8)
    marks[inside & ~shared & (within > beyond)[bins]] = cv2.GC_PR_FGD
    marks[boxes.region(boxes.grow(own, -0.25))] = cv2.GC_PR_FGD
    marks[boxes.region(boxes.grow(own, -0.38))] = cv2.GC_FGD
    # What no shelf and no neighbour accounts for is surely its own, though a neighbour has the same colours.
    unlike_shelf = (inside & ~shared & (within > 4 * shelf)[bins]).astype(np.uint8)
    marks[cv2.erode(unlike_shelf, np.ones((2, 2), np.uint8)) > 0] = cv2.GC_FGD
    if (marks % 2).sum() < 10:
        return inside.astype(np.uint8)
    cv2.setRNGSeed(0)  # its first guess at the colours is drawn at random
    cv2.grabCut(image, marks, None, np.zeros((1, 65)), np.zeros((1, 65)), 2, cv2.GC_INIT_WITH_MASK)
    return cv2.morphologyEx(marks % 2, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))


def _solid(mask: Array) -> Array:
    """Print in the shelf's own colour must not leave a hole, so the middle is always kept."""
    contours = cv2.findContours(np.ascontiguousarray(mask), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    largest = max(map(cv2.contourArea, contours))
    kept = [contour for contour in contours if cv2.contourArea(contour) >= 0.15 * largest]
    solid = cv2.drawContours(np.zeros(mask.shape, np.uint8), kept, -1, [255], cv2.FILLED)
    hull = cv2.convexHull(np.vstack(kept)).reshape(-1, 2)
    return cv2.fillConvexPoly(solid, np.rint(0.88 * hull + 0.12 * hull.mean(axis=0)).astype(np.int32), [255])
