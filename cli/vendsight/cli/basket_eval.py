"""`eval --baskets`: each pair of consecutive frames as a visit, through the code that cabinets run."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

import cv2
import numpy as np

from vendsight.core.arrays import Array, Image
from vendsight.core.change import Outline
from vendsight.core.detector import Detector
from vendsight.edge.baskets.basket import compare
from vendsight.edge.baskets.view import View, look
from vendsight.edge.cameras.camera import VOTES, picture_fault
from vendsight.edge.fleet.catalogue import Catalogue
from vendsight.protos.v1.basket_pb2 import VISIT_KIND_RESTOCK
from vendsight.trainer.scenes.scene import Scene

_SENSOR_NOISE = 3.0  # grey levels
_SHIFTS = 100_000


def score_baskets(detector: Detector, scenes: Iterable[Scene], names: list[str]) -> dict[str, int]:
    """Visits are restocks, so that an addition alone marks nothing. A basket is exact if every net count is right."""

    def see(detector: Detector, job: tuple[int, Scene]) -> tuple[View, bool, Counter[str]]:
        rng, scene = np.random.default_rng(job[0]), job[1]
        frames = [_noisy(scene.image, rng) for _ in range(VOTES)]
        return (
            look(detector, frames),
            bool(picture_fault(Outline.of(frames[0]))),
            Counter(names[i] for i in scene.class_id),
        )

    counts = dict.fromkeys(["visits", "exact", "marked", "wrong_unmarked"], 0)
    for (before, blind_before, had), (after, blind_after, has) in pairwise(detector.map(see, enumerate(scenes))):
        difference = compare({"": before}, {"": after}, VISIT_KIND_RESTOCK, Catalogue())
        taken, added = (
            Counter({line.class_name: getattr(line, way) for line in difference.lines}) for way in ("taken", "added")
        )
        exact, marked = taken == had - has and added == has - had, bool(difference.marks) or blind_before or blind_after
        for key, holds in zip(counts, (True, exact, marked, not exact and not marked), strict=True):
            counts[key] += holds
    return counts


def _noisy(image: Image, rng: np.random.Generator) -> Image:
    start = int(rng.integers(_SHIFTS))
    return cv2.add(image, _noise(image.size)[start : start + image.size].reshape(image.shape), dtype=cv2.CV_8U)


@lru_cache(4)
def _noise(size: int) -> Array:
    """Drawn once and read from a new place each time, since drawing it takes longer than detecting."""
    return np.rint(_SENSOR_NOISE * np.random.default_rng(0).standard_normal(size + _SHIFTS, np.float32)).astype(np.int8)
