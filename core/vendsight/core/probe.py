"""The probe: one input with the output that training computed for it, to prove a back end right."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vendsight.core.arrays import Array, Image
from vendsight.core.decode import anchors_above, decode, sigmoid
from vendsight.core.errors import BundleError

_CELLS = 24  # of each stride, the best-scoring: they are the ones that become charges
_EXACT = 0.02, 1.5  # the largest error, of a score and of a side in pixels
_REDUCED = 0.05, 2.0  # the mean error, where products are, in FP16, bfloat16 or INT8


@dataclass(frozen=True)
class Probe:
    image: Image
    level: Array
    cell: Array
    xyxy: Array
    scores: Array

    @classmethod
    def record(cls, image: Image, outputs: Sequence[Array], strides: Sequence[int]) -> "Probe":
        cells = anchors_above(outputs, 0, _CELLS)
        xyxy, logits = decode(outputs, strides, cells)
        level = np.repeat(np.arange(len(cells)), [len(chosen) for chosen in cells])
        return cls(image, level, np.concatenate(cells), xyxy, sigmoid(logits))

    @classmethod
    def load(cls, path: Path) -> "Probe":
        with np.load(path, allow_pickle=False) as arrays:
            return cls(**arrays)

    def save(self, path: Path) -> None:
        np.savez(path, **vars(self))  # not compressed, so that an update sends only what changed in it

    def check(self, outputs: Sequence[Array], strides: Sequence[int], exact: bool) -> None:
        xyxy, logits = decode(outputs, strides, [self.cell[self.level == level] for level in range(len(strides))])
        errors = np.abs(sigmoid(logits) - self.scores).max(axis=1), np.abs(xyxy - self.xyxy).mean(axis=1)
        weights = self.scores.max(axis=1) ** 2 + 1e-12
        score, pixels = (error.max() if exact else np.average(error, weights=weights) for error in errors)
        limits = _EXACT if exact else _REDUCED
        if not (score <= limits[0] and pixels <= limits[1]):  # NaN fails too
            raise BundleError(f"on the probe, scores are off by {score:.3f} and boxes by {pixels:.1f} px")
