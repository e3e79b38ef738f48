"""Finding what came onto a shelf that is neither a known product nor the shelf itself. No I/O."""

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.images import size_of
from vendsight.edge.baskets.view import View

_CELLS = 56  # along the long side
_REACH = 4  # cells: a door's slam shakes the camera
_UNLIKE = 13.0  # in Lab, with lightness played down so that shadows pass
_LEAST_SHARE = 0.3  # of the smallest product in view
_LEAST_CELLS = 6
_DEEPEST_RIM = 0.3  # of the short side; what reaches further in is more likely an arm


def strangers(view: View, other: View) -> Array:
    """Boxes of patches in `view` that no detection covers, in a colour that the bare shelf of `other` lacks there."""
    size = size_of(view.image)
    grid = tuple(max(round(_CELLS * side / max(size)), 1) for side in size)
    (colours, bare), (shelf, shelf_is_bare) = (_cells(each, (grid[0], grid[1])) for each in (view, other))
    if (both := bare & shelf_is_bare).sum() > both.size / 10:  # a camera sets its exposure by what lies before it
        colours = colours - np.clip(np.median(colours[both] - shelf[both], axis=0), -_UNLIKE, _UNLIKE)
    # Only what looks otherwise than it did can have come.
    suspects = np.argwhere(bare & (np.linalg.norm(colours - shelf, axis=2) > _UNLIKE))
    known = np.argwhere(shelf_is_bare)
    if not len(suspects) or not len(known):
        return np.zeros((0, 4), np.float32)
    alike = _squared_distances(colours[tuple(suspects.T)], shelf[tuple(known.T)]) < _UNLIKE**2
    near = _squared_distances(suspects, known) <= _REACH**2
    # Where a product lay the shelf has not been seen, so any of its colours will do.
    explained = (alike & (near | ~shelf_is_bare[tuple(suspects.T)][:, None])).sum(axis=1) >= 2
    mask = np.zeros(bare.shape, np.uint8)
    mask[tuple(suspects[~explained].T)] = 1
    mask = cv2.morphologyEx(mask, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
    parts = cv2.connectedComponentsWithStats(mask)[2][1:]
    areas = boxes.area(np.vstack([each.xyxy[each.sure] for each in (view, other)])) * mask.size / np.prod(size)
    large = parts[parts[:, 4] >= max(_LEAST_SHARE * min(areas.min(initial=np.inf), mask.size / 16), _LEAST_CELLS)]
    xyxy = boxes.scale(np.hstack([large[:, :2], large[:, :2] + large[:, 2:4]]), (grid[0], grid[1]), size)
    return xyxy[~is_new_ground(xyxy, view, other)]


def is_new_ground(xyxy: Array, view: View, other: View) -> Array:
    """Whether each box only shows what a nudged camera brought in at its rim, and lies over no product."""
    rim = 0.01 * max(size := size_of(view.image))
    at_rim = np.asarray(((xyxy[:, :2] <= rim) | (xyxy[:, 2:] >= np.subtract(size, rim))).any(axis=1))
    at_rim &= np.hstack([xyxy[:, 2:], np.subtract(size, xyxy[:, :2])]).min(axis=1) < _DEEPEST_RIM * min(size)
    at_rim &= ~(boxes.share_inside(other.xyxy[other.sure], xyxy) > 0.5).any(axis=0)
    return at_rim & (bool(at_rim.any()) and _camera_moved(view, other))


def _camera_moved(view: View, other: View) -> bool:
    """Under a fixed camera some sharp edges always stay just where they were."""
    first, second = (cv2.cvtColor(each.image, cv2.COLOR_BGR2GRAY) for each in (view, other))
    edges = [cv2.Canny(grey, 100, 200) > 0 for grey in (first, second)]
    return bool((edges[0] & edges[1]).sum() < 0.35 * min(edges[0].sum(), edges[1].sum()))


def _cells(view: View, grid_wh: tuple[int, int]) -> tuple[Array, Array]:
    """Each cell's colour, and whether it is clear of every detection."""
    small = cv2.resize(view.image, grid_wh, interpolation=cv2.INTER_AREA)
    colours = cv2.cvtColor(small, cv2.COLOR_BGR2Lab).astype(np.float32) * np.array([0.3, 1, 1], np.float32)
    bare = np.ones(small.shape[:2], bool)
    for xyxy in boxes.scale(view.xyxy, size_of(view.image), grid_wh):
        bare[boxes.region(xyxy + np.array([-0.5, -0.5, 0.5, 0.5]))] = False
    return colours, bare


def _squared_distances(first: Array, second: Array) -> Array:
    first, second = first.astype(np.float32), second.astype(np.float32)
    return (first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T
