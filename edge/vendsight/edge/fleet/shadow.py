"""A newcomer beside the incumbent on the cabinet's own scenes, for the server to judge."""

import time
from collections import Counter

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.detections import Detections
from vendsight.core.detector import Detector
from vendsight.edge.fleet.exhibits import SAME_OBJECT, Exhibit, RecentScenes
from vendsight.edge.shelf.observer import FAINT
from vendsight.protos.v1.device_pb2 import Comparison

_LEAST_TURNS, _MOST_TURNS = 4, 60
_NO_SLOWER = 1.2
_MOST_OBJECTS = 5000


class Shadow:
    """Neither version is taken for the truth. Both are held against what the cabinet knows."""

    def __init__(self, incumbent: Detector, newcomer: Detector, version: int) -> None:
        self._detectors, self._last = (incumbent, newcomer), 0
        self.comparison = Comparison(version=version)
        # By id, so that one object counts once however long it lies there: its name, and whether each version gives it.
        self._objects: dict[str, tuple[str, bool, bool]] = {}

    def catch_up(self, scenes: RecentScenes) -> None:
        """Replaces `comparison` whole, so that a heartbeat never reads half of one."""
        result = Comparison.FromString(self.comparison.SerializeToString())
        for number, exhibit in scenes.after(self._last):
            self._last = number
            if not result.scenes:
                result.incumbent_ms, result.newcomer_ms = self._milliseconds(exhibit.image)
            self._tally(result, exhibit)
        result.ClearField("confident")
        result.ClearField("lost")
        result.confident.update(Counter(name for name, old, _ in self._objects.values() if old))
        result.lost.update(Counter(name for name, old, new in self._objects.values() if old and not new))
        result.gained = sum(new and not old for _, old, new in self._objects.values())
        self.comparison = result

    def _tally(self, result: Comparison, exhibit: Exhibit) -> None:
        incumbent, newcomer = self._detectors
        glimpsed, proposed = (_beside_cameras(detector, exhibit.image)[0] for detector in self._detectors)
        old, new = glimpsed.above(incumbent.thresholds), proposed.above(newcomer.thresholds)
        real = exhibit.count_real(new, glimpsed.xyxy)
        result.scenes += 1
        result.incumbent_detections += exhibit.count_real(old, proposed.xyxy)
        result.newcomer_detections += len(new)
        result.real += real
        # A product that the incumbent never knew was bound to be taken for another.
        unheard_of = [name for name in newcomer.names if name not in incumbent.names]
        for key, name, xyxy in exhibit.trusted(real):
            if name in newcomer.names and (key in self._objects or len(self._objects) < _MOST_OBJECTS):
                gives = _finds(incumbent, old, xyxy, [name]), _finds(newcomer, new, xyxy, [name, *unheard_of])
                self._objects[key] = name, *gives

    def _milliseconds(self, image: Image) -> list[float]:
        """Each one's best turn. A busy box only ever adds time, so a newcomer that seems slower gets more turns."""
        best = np.full(2, np.inf)
        for turn in range(1, _MOST_TURNS + 1):
            best = np.minimum(best, [_beside_cameras(detector, image)[1] for detector in self._detectors])
            if turn >= _LEAST_TURNS and best[1] < _NO_SLOWER * best[0]:
                break
        return (1000 * best).tolist()


def _finds(detector: Detector, found: Detections, xyxy: Array, names: list[str]) -> bool:
    there = found.class_id[boxes.iou(xyxy[None], found.xyxy)[0] >= SAME_OBJECT]
    return any(detector.names[class_id] in names for class_id in there)


def _beside_cameras(detector: Detector, image: Image) -> tuple[Detections, float]:
    """Even faint objects, and the seconds that they took. It then rests as long, so that live frames do not pile up."""
    began = time.perf_counter()
    found, seconds = detector.objects(image, FAINT), time.perf_counter() - began
    time.sleep(seconds)
    return found, seconds
