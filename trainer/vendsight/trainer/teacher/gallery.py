"""Crops of known products, clean and as a cabinet might see them."""

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.trainer.scenes.canvas import Canvas, pose
from vendsight.trainer.scenes.clutter import Clutter
from vendsight.trainer.scenes.library import Library
from vendsight.trainer.scenes.lighting import relight

_MOST_CROPS = 6000


def draw_crops(library: Library, each: int, seed: int) -> tuple[list[Image], Array]:
    """Crops and their class ids: products turned and relit, on clutter, in a box as loose as a doubtful detector's."""
    clutter, crops, class_ids = Clutter(library, seed), [], []
    for class_id in library.classes.tolist():
        rng = np.random.default_rng([seed, class_id])  # a new product leaves the others' crops, and their cache, alone
        for number in range(min(each, max(_MOST_CROPS // len(library.classes), 8))):
            piece = library.cutout(class_id, int(rng.integers(1 << 30)))
            side = round(1.6 * max(piece.size))
            canvas = Canvas(clutter.backdrop(rng, (side, side)))
            canvas.paste(piece, pose(piece.size, np.full(2, side / 2), 1, 90 * number + rng.normal(0, 4)))
            scene = canvas.scene()
            box = scene.xyxy[0] + np.tile(scene.xyxy[0, 2:] - scene.xyxy[0, :2], 2) * rng.uniform(-0.04, 0.15, 4) * [
                -1,
                -1,
                1,
                1,
            ]
            crops.append(relight(scene.image, rng, 0.7)[boxes.region(box)])
            class_ids.append(class_id)
    return crops, np.array(class_ids, np.int64)
