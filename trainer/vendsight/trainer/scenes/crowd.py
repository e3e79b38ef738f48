"""Crowded shelves made of cut-outs: products side by side and half behind one another, near and far, seen askew."""

from dataclasses import replace

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.images import size_of
from vendsight.trainer.scenes.canvas import Canvas, Piece, bounds, corners, pose

_TRIES = 5
_MOST_HIDDEN = 0.55  # of a box; the product itself is hidden less, since boxes are loose around slanted ones
_IN_A_ROW = 0.1
_REPRINTED = 0.4
_BESIDE_ANOTHER = 0.75


def add_to_crowd(rng: np.random.Generator, canvas: Canvas, piece: Piece, zoom: float, usual_side: float) -> None:
    """`usual_side` is that of the library's median product. One that was photographed far off may come closer."""
    scale = zoom * np.exp(rng.normal(0.15, 0.22)) * (usual_side / np.sqrt(np.prod(piece.size))) ** 0.45
    piece = _seen_askew(rng, piece, scale)
    matrix = pose(piece.size, np.zeros(2), 1, _turn(rng, piece), mirror=rng.random() < 0.15)
    own = bounds(piece.outline, matrix)
    for _ in range(_TRIES):
        placed = matrix.copy()
        placed[:, 2] += _place(rng, canvas, own[2:] - own[:2]) - (own[:2] + own[2:]) / 2
        if canvas.has_room(piece, placed, _MOST_HIDDEN):
            break
    else:
        return
    canvas.paste(piece, placed)
    # Cabinets are stocked in rows, and photographs for training seldom are. A row must not pass for one product.
    step = np.array([rng.choice([-1, 1]) * rng.uniform(0.55, 1.1), rng.normal(0, 0.1)])
    step = (step[::-1] if rng.random() < 0.3 else step) * (own[2:] - own[:2])
    for _ in range(int(rng.integers(1, 4)) if rng.random() < _IN_A_ROW else 0):
        placed[:, 2] += step
        if canvas.has_room(piece, placed, _MOST_HIDDEN):
            canvas.paste(piece, placed)


def _turn(rng: np.random.Generator, piece: Piece) -> float:
    quarters = 90 * int(rng.integers(4)) if rng.random() < 0.3 else 0
    has_outline = len(piece.outline) > 4  # only an outline tells a tilted product's box
    return quarters + rng.normal(0, 22 if has_outline else 4)


def _place(rng: np.random.Generator, canvas: Canvas, size: Array) -> Array:
    if not len(canvas.xyxy) or rng.random() > _BESIDE_ANOTHER:
        return rng.uniform(0.08, 0.92, 2) * canvas.size
    other = canvas.xyxy[rng.integers(len(canvas.xyxy))]
    step = np.array([rng.choice([-1, 1]) * rng.uniform(0.55, 1), rng.normal(0, 0.25)])
    step = step[::-1] if rng.random() < 0.3 else step
    return (other[:2] + other[2:]) / 2 + step * (other[2:] - other[:2] + size) / 2


def _reprint(rng: np.random.Generator, bgra: Array) -> None:
    """Give a part of the pack other print, as a side that was never photographed has. It is still one product."""
    corner = rng.uniform(0, 0.6, 2) * size_of(bgra)
    part = bgra[boxes.region(np.concatenate([corner, corner + rng.uniform([0.3, 0.25], [0.7, 0.5]) * size_of(bgra)]))]
    part[..., :3] = part[::-1, ::-1][..., rng.permutation(3)]


def _seen_askew(rng: np.random.Generator, piece: Piece, scale: float) -> Piece:
    """At another size, in another perspective, and nearer to or further from the lamp."""
    bgra = (piece.bgra if piece.sharp is None or scale < 1 else piece.sharp).copy()
    bgra[[0, -1], :, 3] = bgra[:, [0, -1], 3] = 0  # or the black beyond its edge would be blended in as a dark line
    frame = corners(np.array([0, 0, *piece.size], np.float32))
    moved = scale * (frame * np.exp(rng.normal(0, 0.15, 2)) + rng.uniform(-0.14, 0.14, (4, 2)) * piece.size)
    moved -= moved.min(axis=0)
    matrix = cv2.getPerspectiveTransform(frame, moved.astype(np.float32))
    from_pixels = matrix @ np.diag([*np.divide(piece.size, size_of(bgra)), 1])
    width, height = np.ceil(moved.max(axis=0)).astype(int).tolist()
    bgra = cv2.warpPerspective(bgra, from_pixels, (width, height), borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < _REPRINTED:
        _reprint(rng, bgra)
    gain = np.exp(rng.normal(0.05, 0.2))
    outline = cv2.perspectiveTransform(piece.outline[None], matrix)[0]
    return replace(piece, bgra=cv2.multiply(bgra, (gain, gain, gain, 1)), outline=outline, sharp=None)
