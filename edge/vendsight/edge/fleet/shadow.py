"""A newcomer beside the incumbent on the cabinet's own scenes, for the server to judge."""

import threading
import time
from collections import deque

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Image
from vendsight.core.detections import Detections
from vendsight.core.detector import Detector
from vendsight.core.images import size_of
from vendsight.edge.shelf.keeper import Update
from vendsight.edge.shelf.observer import FAINT
from vendsight.protos.v1.device_pb2 import Comparison

_SCENES = 24
_CONFIDENT = 0.9
_SAME_OBJECT = 0.3  # IoU
_LEAST_TURNS, _MOST_TURNS = 4, 60
_NO_SLOWER = 1.2


class RecentScenes:
    """In memory only, at the detector's scale, so that a comparison need not wait for customers."""

    def __init__(self) -> None:
        self._scenes: deque[tuple[int, Image]] = deque(maxlen=_SCENES)
        self._lock, self._count = threading.Lock(), 0

    def follow(self, update: Update) -> None:
        for scene in update.scenes.values():
            self.add(update.serving.detector.letterbox(size_of(scene.frame.image)).shrink(scene.frame.image))

    def add(self, image: Image) -> None:
        with self._lock:
            self._count += 1
            self._scenes.append((self._count, image))

    def after(self, number: int) -> list[tuple[int, Image]]:
        with self._lock:
            return [scene for scene in self._scenes if scene[0] > number]


class Shadow:
    def __init__(self, incumbent: Detector, newcomer: Detector, version: int) -> None:
        self._detectors, self._last = (incumbent, newcomer), 0
        self.comparison = Comparison(version=version)

    def catch_up(self, scenes: RecentScenes) -> None:
        """Replaces `comparison` whole, so that a heartbeat never reads half of one."""
        result = Comparison.FromString(self.comparison.SerializeToString())
        for number, image in scenes.after(self._last):
            self._last = number
            if not result.scenes:
                result.incumbent_ms, result.newcomer_ms = self._milliseconds(image)
            self._tally(result, *(_beside_cameras(detector, image)[0] for detector in self._detectors))
        self.comparison = result

    def _tally(self, result: Comparison, glimpsed: Detections, proposed: Detections) -> None:
        old, new = glimpsed.above(self._detectors[0].thresholds), proposed.above(self._detectors[1].thresholds)
        old_names, new_names = (np.array(detector.names) for detector in self._detectors)
        result.scenes += 1
        result.incumbent_detections += len(old)
        result.newcomer_detections += len(new)
        result.glimpsed += len(boxes.pair_up(boxes.iou(glimpsed.xyxy, new.xyxy), _SAME_OBJECT))
        # A product that the incumbent never knew was bound to be taken for another.
        agrees = (old_names[old.class_id][:, None] == new_names[new.class_id]) | ~np.isin(new_names, old_names)[
            new.class_id
        ]
        kept = (agrees & (boxes.iou(old.xyxy, new.xyxy) > _SAME_OBJECT)).any(axis=1)
        for row in np.flatnonzero((old.confidence >= _CONFIDENT) & np.isin(old_names, new_names)[old.class_id]):
            result.confident[str(old_names[old.class_id[row]])] += 1
            result.lost[str(old_names[old.class_id[row]])] += int(not kept[row])

    def _milliseconds(self, image: Image) -> list[float]:
        """Each one's best turn. A busy box only ever adds time, so a newcomer that seems slower gets more turns."""
        best = np.full(2, np.inf)
        for turn in range(1, _MOST_TURNS + 1):
            best = np.minimum(best, [_beside_cameras(detector, image)[1] for detector in self._detectors])
            if turn >= _LEAST_TURNS and best[1] < _NO_SLOWER * best[0]:
                break
        return (1000 * best).tolist()


def _beside_cameras(detector: Detector, image: Image) -> tuple[Detections, float]:
    """Even faint objects, and the seconds that they took. It then rests as long, so that live frames do not pile up."""
    began = time.perf_counter()
    found, seconds = detector.objects(image, FAINT), time.perf_counter() - began
    time.sleep(seconds)
    return found, seconds
