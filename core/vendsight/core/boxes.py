"""Geometry of boxes, given as (N, 4) arrays of x1, y1, x2, y2."""

import numpy as np

from vendsight.core.arrays import Array

_TINY = 1e-9


def area(xyxy: Array) -> Array:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def intersection(a_xyxy: Array, b_xyxy: Array) -> Array:
    """(N, M) areas that each box of `a` shares with each box of `b`."""
    # Coordinates first: numpy is many times slower over a short last axis.
    a, b = a_xyxy.T[:, :, None], np.ascontiguousarray(b_xyxy.T)[:, None]
    width, height = np.maximum(np.minimum(a[2:], b[2:], order="C") - np.maximum(a[:2], b[:2], order="C"), 0)
    return width * height


def iou(a_xyxy: Array, b_xyxy: Array) -> Array:
    """(N, M) intersection over union."""
    shared = intersection(a_xyxy, b_xyxy)
    return shared / (area(a_xyxy)[:, None] + area(b_xyxy) - shared + _TINY)


def share_inside(a_xyxy: Array, b_xyxy: Array) -> Array:
    """(N, M) share of each box of `a` that lies inside each box of `b`."""
    return intersection(a_xyxy, b_xyxy) / (area(a_xyxy)[:, None] + _TINY)


def distance_iou(a_xyxy: Array, b_xyxy: Array) -> Array:
    """(N, M) IoU − d²/c²: d joins the centres, c is the diagonal of the box around both."""
    a, b = a_xyxy[:, None], b_xyxy[None]
    apart = (a[..., :2] + a[..., 2:] - b[..., :2] - b[..., 2:]) / 2
    around = np.maximum(a[..., 2:], b[..., 2:]) - np.minimum(a[..., :2], b[..., :2])
    return iou(a_xyxy, b_xyxy) - (apart**2).sum(-1) / ((around**2).sum(-1) + _TINY)


def clip(xyxy: Array, size_wh: tuple[float, float]) -> Array:
    return np.clip(xyxy, 0, np.array(size_wh * 2, dtype=xyxy.dtype))


def scale(xyxy: Array, from_wh: tuple[float, float], to_wh: tuple[float, float]) -> Array:
    """The same boxes on a resized picture."""
    return (xyxy * np.tile(np.divide(to_wh, from_wh), 2)).astype(np.float32)


def grow(xyxy: Array, margin: float) -> Array:
    """Push every side out by `margin` times the box's own width or height."""
    reach = (xyxy[..., 2:] - xyxy[..., :2]) * margin
    return np.concatenate([xyxy[..., :2] - reach, xyxy[..., 2:] + reach], axis=-1)


def region(xyxy: Array) -> tuple[slice, slice]:
    """The rows and columns of an image that one box covers."""
    x1, y1, x2, y2 = (max(round(float(value)), 0) for value in xyxy)
    return slice(y1, y2), slice(x1, x2)


def yolo_row(class_id: int, fractions_xyxy: Array) -> str:
    low, high = fractions_xyxy[:2], fractions_xyxy[2:]
    return "{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(class_id, *(low + high) / 2, *(high - low))


def pair_up(overlap: Array, least: float) -> list[tuple[int, int]]:
    """(row, column) pairs of an overlap matrix, the best first, each row and column at most once."""
    rows, columns = np.nonzero(overlap >= least)
    pairs: dict[int, int] = {}
    taken = set()
    for index in np.argsort(-overlap[rows, columns], kind="stable"):
        if (row := int(rows[index])) not in pairs and (column := int(columns[index])) not in taken:
            pairs[row] = column
            taken.add(column)
    return list(pairs.items())
