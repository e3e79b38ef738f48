"""Telling when two boxes show one object that has not been touched. No I/O.

Frames of a fixed camera repeat each product in place many times. A model that has seen one of them has seen them all,
so a pose, not a box, is what counts as an example.
"""

from collections import defaultdict

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.trainer.scenes.scene import Scene

_SAME_PLACE = 0.6  # IoU; two people's boxes around one object differ this much
_SAME_PRINT = 0.75  # correlation of the middles
_SIDE, _SLACK = 24, 3  # pixels of a thumbnail, and how far its middle is searched for
_REMEMBERED = 2000  # poses of each product, which bounds the time for a box


class Poses:
    """Numbers poses in the order in which they are first shown."""

    def __init__(self) -> None:
        self.count = 0
        self._places: dict[int, Array] = defaultdict(lambda: np.zeros((0, 4)))
        self._known: dict[int, list[tuple[int, Image]]] = defaultdict(list)

    def number(self, scene: Scene) -> Array:
        """The pose of each box."""
        grey = cv2.cvtColor(scene.image, cv2.COLOR_BGR2GRAY)
        places = boxes.scale(scene.xyxy, scene.size, (1, 1))
        return np.array([self._number(grey, *box) for box in zip(places, scene.class_id.tolist(), strict=True)], int)

    def _number(self, grey: Array, place: Array, class_id: int) -> int:
        places, known = self._places[class_id], self._known[class_id]
        overlap = boxes.iou(place[None], places)[0]
        for index in np.argsort(-overlap)[:8]:
            if overlap[index] < _SAME_PLACE:
                break
            pose, thumbnail = known[index]
            middle = thumbnail[_SLACK:-_SLACK, _SLACK:-_SLACK]
            if cv2.matchTemplate(_thumbnail(grey, places[index]), middle, cv2.TM_CCOEFF_NORMED).max() >= _SAME_PRINT:
                return pose
        self._places[class_id] = np.vstack([places, place])[-_REMEMBERED:]
        self._known[class_id] = [*known, (self.count, _thumbnail(grey, place))][-_REMEMBERED:]
        self.count += 1
        return self.count - 1


def _thumbnail(grey: Array, place: Array) -> Array:
    xyxy = place * np.tile(grey.shape[::-1], 2)
    patch = grey[boxes.region(np.concatenate([np.floor(xyxy[:2]), np.ceil(xyxy[2:])]))]
    return cv2.resize(patch, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
