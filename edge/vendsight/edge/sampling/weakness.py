"""Which classes are weak in this cabinet. No I/O.

Validation scores alone would upload nothing: a class can be near perfect in the lab and fail behind glass.
"""

from collections import deque

from vendsight.core.bundle import Manifest
from vendsight.core.detections import Detections

_WINDOW = 50
_ENOUGH = 20
_UNCERTAIN_SHARE = 0.2


class Weakness:
    """One version's record, since another version doubts other things."""

    def __init__(self, manifest: Manifest) -> None:
        self._by_evaluation = [name in manifest.weak_classes for name in manifest.names]
        self._recent: list[deque[bool]] = [deque(maxlen=_WINDOW) for _ in manifest.names]

    def record(self, objects: Detections, confident_from: float) -> None:
        for class_id, confidence in zip(objects.class_id, objects.confidence, strict=True):
            self._recent[class_id].append(bool(confidence < confident_from))

    def is_weak(self, class_id: int) -> bool:
        """Weak by evaluation, too seldom seen to tell, or too often uncertain."""
        recent = self._recent[class_id]
        return self._by_evaluation[class_id] or len(recent) < _ENOUGH or sum(recent) > _UNCERTAIN_SHARE * len(recent)
