"""What customers do to a scene and base photographs never show: a hand over a product, and a product on the move."""

from dataclasses import replace

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.trainer.scenes.canvas import Piece
from vendsight.trainer.scenes.scene import Scene

_SKIN = np.array([0.62, 0.74, 1.0])  # BGR, for any lightness
_MOST_COVERED = 0.4  # of a product's box


def reach_in(rng: np.random.Generator, scene: Scene) -> Scene:
    """An arm from beyond the edge to the side of a product. It is left out if it would hide too much of any."""
    if not len(scene.xyxy):
        return scene
    target = scene.xyxy[rng.integers(len(scene.xyxy))]
    side, angle = np.sqrt(boxes.area(target)), rng.uniform(0, 2 * np.pi)
    outward, width = np.array([np.cos(angle), np.sin(angle)]), max(int(side * rng.uniform(0.4, 0.8)), 5)
    palm = (target[:2] + target[2:]) / 2 + outward * side * rng.uniform(0.5, 0.9)
    skin = rng.uniform(90, 230) * (_SKIN + rng.normal(0, 0.03, 3))
    sleeve = np.clip(rng.uniform(30, 220) + rng.normal(0, 25, 3), 0, 255)
    far = palm + outward * sum(scene.size)
    strokes = [(palm, palm - outward * width + rng.normal(0, width / 3, 2), width // 4, skin * 0.9) for _ in range(4)]
    strokes += [(palm, far, width, skin), (palm + outward * side * rng.uniform(1, 3), far, width * 5 // 4, sleeve)]
    arm = np.zeros((*scene.image.shape[:2], 4), np.uint8)
    for start, end, thickness, colour in strokes:
        cv2.line(arm, start.astype(int).tolist(), end.astype(int).tolist(), [*colour.tolist(), 255], thickness)
    alpha = cv2.blur(arm[..., 3], (3, 3)).astype(np.float32)
    if any(alpha[boxes.region(xyxy)].sum() > 255 * _MOST_COVERED * boxes.area(xyxy) for xyxy in scene.xyxy):
        return scene
    shade = cv2.resize(rng.integers(170, 256, (8, 8, 1), np.uint8).repeat(3, 2), scene.size)
    colours = cv2.multiply(cv2.cvtColor(arm, cv2.COLOR_BGRA2BGR), shade, scale=1 / 255)
    return replace(scene, image=cv2.blendLinear(colours, scene.image, alpha, 255 - alpha))


def smear(rng: np.random.Generator, piece: Piece) -> Piece:
    """Motion blur, of up to a sixth of the product's size."""
    length = int(min(piece.size) * rng.uniform(0.03, 0.17)) + 2
    return replace(piece, bgra=cv2.blur(piece.bgra, rng.permutation([length, length // 3 + 1]).tolist()))
