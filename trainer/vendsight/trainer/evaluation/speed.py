"""How long the edge's detector takes over a frame."""

import statistics
import time
from collections.abc import Sequence

from vendsight.core.arrays import Image
from vendsight.core.detector import Detector


def milliseconds_per_frame(detectors: Sequence[Detector], frames: Sequence[Image], passes: int = 5) -> list[float]:
    """Medians from array to boxes. Detectors take turns, so that a slow spell of the machine hits them all."""
    times: list[list[float]] = [[] for _ in detectors]
    for _ in range(passes):
        for detector, taken in zip(detectors, times, strict=True):
            detector(frames[0])
            for frame in frames:
                start = time.perf_counter()
                detector(frame)
                taken.append(time.perf_counter() - start)
    return [1000 * statistics.median(taken) for taken in times]
