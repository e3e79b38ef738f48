"""A cabinet's empty shelf, pieced together from the crops that were judged not to be products."""

from collections.abc import Sequence

import numpy as np

from vendsight.core.arrays import Array, Image
from vendsight.trainer.rounds.pieces import FieldPiece
from vendsight.trainer.scenes.canvas import Canvas, pose

_PATCHES = 14  # at random places, and as many at their own
_LOOSE_ONE_IN = 24  # backdrops: about as often as one product's sample is shown


def cover(rng: np.random.Generator, under: Image, backgrounds: Sequence[FieldPiece]) -> Image:
    """What came onto the shelf is no part of it. It may be a product labelled in error, so it is shown but seldom."""
    canvas = Canvas(under)
    shelf, loose = ([item for item in backgrounds if item.stored.sample.arrived == came] for came in (False, True))
    for turn, number in enumerate(rng.integers(len(shelf), size=2 * _PATCHES) if shelf else ()):
        item = shelf[number]
        if turn < _PATCHES:
            centre, degrees = rng.random(2) * canvas.size, 180 * int(rng.integers(2))
            canvas.paste(item.piece, pose(item.piece.size, centre, 1, degrees, rng.random() < 0.5))
        else:
            canvas.paste(item.piece, pose(item.piece.size, place_on(canvas, item)))
    if rng.integers(_LOOSE_ONE_IN) < len(loose):
        item = loose[rng.integers(len(loose))]
        canvas.paste(item.piece, pose(item.piece.size, place_on(canvas, item)))
    return canvas.image


def place_on(canvas: Canvas, item: FieldPiece) -> Array:
    return item.centre_xy * np.divide(canvas.size, item.input_wh)
