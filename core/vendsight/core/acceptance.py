"""`bench`: each back end's speed on this box, and the proof that it gives the CPU's answers."""

import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Image
from vendsight.core.backends.choice import installed
from vendsight.core.bundle import PROBE, Bundle
from vendsight.core.detections import Detections
from vendsight.core.detector import Detector
from vendsight.core.errors import BundleError
from vendsight.core.probe import Probe

_SURE, _FAINT = 0.6, 0.2
_SCORE_TOLERANCE = 0.3  # of one detection, in reduced precision


def bench(bundle: Bundle, frames: Sequence[Image], other: Bundle | None, seconds: float) -> Iterator[dict[str, Any]]:
    """`other` has changed weights, to show that a swap there and back runs the right ones."""
    first = frames[0] if frames else Probe.load(bundle.verified(PROBE)).image
    frames = frames if len(frames) > 1 else [first, np.ascontiguousarray(first[::-1])]
    sequence = [frames[0], frames[1], frames[0]]  # a stuck GPU gives its first answer again
    wanted = [Detector.load(bundle, "cpu").objects(frame, _FAINT) for frame in sequence]
    for name in installed(bundle):
        row: dict[str, Any] = {"backend": name, "ms": None, "fps": None, "parity": False, "swap": None, "error": ""}
        try:
            detector = Detector.load(bundle, name)
            got = [detector.objects(frame, _FAINT) for frame in sequence]
            row["parity"] = all(map(_agree, got, wanted)) and _are_equal(got[0], got[2])
            if other and name in installed(other):
                there = Detector.load(other, name).objects(first, _FAINT)
                back = Detector.load(bundle, name).objects(first, _FAINT)
                truly = Detector.load(other, "cpu").objects(first, _FAINT)
                row["swap"] = _agree(there, truly) and _are_equal(back, got[0]) and not _are_equal(there, got[0])
            row |= _speed(detector, frames, seconds)
        except BundleError as error:
            row["error"] = str(error)
        yield row


def _speed(detector: Detector, frames: Sequence[Image], seconds: float) -> dict[str, float]:
    times: list[float] = []
    while sum(times) < seconds / 2:
        began = time.perf_counter()
        detector(frames[len(times) % len(frames)])
        times.append(time.perf_counter() - began)
    for count in (16, max(len(times), 16)):  # the first pass compiles
        began = time.perf_counter()
        sum(1 for _ in detector.each(frames[number % len(frames)] for number in range(count)))
    return {"ms": round(1000 * statistics.median(times), 2), "fps": round(count / (time.perf_counter() - began), 1)}


def _agree(first: Detections, second: Detections) -> bool:
    """Whatever either is sure of, the other has too."""
    alike = (boxes.iou(first.xyxy, second.xyxy) > 0.7) & (first.class_id[:, None] == second.class_id)
    alike &= np.abs(first.confidence[:, None] - second.confidence) <= _SCORE_TOLERANCE
    return bool(
        alike.any(axis=1)[first.confidence >= _SURE].all() and alike.any(axis=0)[second.confidence >= _SURE].all()
    )


def _are_equal(first: Detections, second: Detections) -> bool:
    return len(first) == len(second) and np.allclose(first.confidence, second.confidence, atol=1e-4)
