"""WCA-Det's weak-class augmentation: two photometric variants, and who gets them."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from vendsight.core.arrays import Array, Image
from vendsight.trainer.scenes.canvas import Piece

SEED = 20260604


def multipliers(names: Sequence[str], weakest_first: Sequence[str]) -> Array:
    """How many versions of each class's images to train on: 3 for the weaker half of the weak, 2 for the rest."""
    half = (len(weakest_first) + 1) // 2
    by_name = {name: 3 if rank < half else 2 for rank, name in enumerate(weakest_first)}
    return np.array([by_name.get(name, 1) for name in names])


def entries(class_ids: Sequence[Array], multiplier: Array) -> list[tuple[int, int]]:
    """(image, variant) pairs, variant 0 being the image itself. An image takes its classes' largest multiplier."""
    return [
        (index, variant) for index, ids in enumerate(class_ids) for variant in range(multiplier[ids].max(initial=1))
    ]


def vary(image: Image, variant: int, index: int) -> Image:
    """Variant 1 is equation 8, variant 2 equation 9. An image gets the same noise in every run."""
    if variant == 0:
        return image
    if variant == 1:
        hsv = cv2.cvtColor(_to_bytes(1.14 * image.astype(np.float32) - 6), cv2.COLOR_BGR2HSV)
        return cv2.cvtColor(_to_bytes(hsv * np.array([1, 1.08, 1.04], np.float32)), cv2.COLOR_HSV2BGR)
    dim = 0.92 * image.astype(np.float32) + 10
    noise = 3 * np.random.default_rng([SEED, index]).standard_normal(image.shape, np.float32)
    return _to_bytes(1.45 * dim - 0.45 * cv2.GaussianBlur(dim, (0, 0), 1.0) + noise)


def vary_piece(piece: Piece, variant: int, index: int) -> Piece:
    if variant == 0:
        return piece
    return replace(piece, bgra=np.dstack([vary(piece.bgra[..., :3], variant, index), piece.bgra[..., 3]]), sharp=None)


def _to_bytes(values: Array) -> Image:
    return np.clip(np.rint(values), 0, 255).astype(np.uint8)
