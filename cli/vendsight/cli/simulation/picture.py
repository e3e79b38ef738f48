"""The same frames as the first and the last version see them."""

from collections.abc import Sequence

import cv2
import numpy as np

from vendsight.core.arrays import Image
from vendsight.core.detector import Detector
from vendsight.core.drawing import draw_detections
from vendsight.core.images import size_of
from vendsight.trainer.datasets.dataset import Example
from vendsight.trainer.scenes.scene import Scene

_WIDTH = 1600
_BAND = 44


def before_and_after(before: Detector, after: Detector, examples: Sequence[Example]) -> Image:
    """Frames are taken at even steps, not picked for their results."""
    width, height = examples[0].load().size
    columns = min(5 if height > width else 3, len(examples))
    size = _WIDTH // columns, round(_WIDTH // columns * height / width)
    scenes = [examples[(2 * column + 1) * len(examples) // (2 * columns)].load() for column in range(columns)]
    rows = []
    for title, detector in (("Before", before), ("After", after)):
        strip = np.hstack([_tile(detector, scene, size) for scene in scenes])
        band = np.full((_BAND, size_of(strip)[0], 3), 30, np.uint8)
        cv2.putText(band, title, (12, _BAND - 13), cv2.FONT_HERSHEY_SIMPLEX, 0.9, (255, 255, 255), 2, cv2.LINE_AA)
        rows += [band, strip]
    return np.vstack(rows)


def _tile(detector: Detector, scene: Scene, size: tuple[int, int]) -> Image:
    drawn = draw_detections(scene.image, detector(scene.image), detector.names)
    return cv2.rectangle(cv2.resize(drawn, size, interpolation=cv2.INTER_AREA), (0, 0), size, (30, 30, 30), 4)
