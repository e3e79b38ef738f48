"""The probe: one input with the output that training computed for it, to prove a back end right."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vendsight.core.arrays import Array, Image
from vendsight.core.errors import BundleError

_ANCHORS = 64  # the best-scoring anchors are kept: they are the ones that become charges
_SCORE_TOLERANCE = 0.02
_PIXEL_TOLERANCE = 1.5


@dataclass(frozen=True)
class Probe:
    image: Image
    anchors: Array
    xyxy: Array
    scores: Array

    @classmethod
    def record(cls, image: Image, xyxy: Array, scores: Array) -> "Probe":
        anchors = np.argsort(-scores.max(axis=1))[:_ANCHORS]
        return cls(image, anchors, xyxy[anchors], scores[anchors])

    @classmethod
    def load(cls, path: Path) -> "Probe":
        with np.load(path, allow_pickle=False) as arrays:
            return cls(**arrays)

    def save(self, path: Path) -> None:
        np.savez_compressed(path, **vars(self))

    def check(self, xyxy: Array, scores: Array) -> None:
        if scores.shape[1:] != self.scores.shape[1:] or len(scores) <= self.anchors.max():
            raise BundleError(f"the probe failed: the model's output has the wrong shape, {scores.shape}")
        score_error = np.abs(scores[self.anchors] - self.scores).max()
        pixel_error = np.abs(xyxy[self.anchors] - self.xyxy).max()
        if not (score_error <= _SCORE_TOLERANCE and pixel_error <= _PIXEL_TOLERANCE):  # NaN fails too
            raise BundleError(f"the probe failed: scores are off by {score_error:.3f}, boxes by {pixel_error:.1f} px")
