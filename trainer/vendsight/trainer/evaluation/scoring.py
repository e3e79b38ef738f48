"""COCO mean average precision and exact frames."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster

from vendsight.core.arrays import Array
from vendsight.core.detector import Detector
from vendsight.core.errors import InputError
from vendsight.core.nms import drop_rivals
from vendsight.core.progress import Progress, silent
from vendsight.core.threads import map_ahead
from vendsight.trainer.datasets.dataset import Example
from vendsight.trainer.evaluation.matching import Outcome, Tally
from vendsight.trainer.scenes.scene import Scene

WEAK_BELOW = 0.80  # WCA-Det's equation 7
_FLOOR = 0.001


@dataclass(frozen=True)
class ClassScore:
    """Scores are None for a class with no true box."""

    name: str
    boxes: int
    precision: float | None
    recall: float | None
    ap50: float | None
    ap50_95: float | None
    weak: bool


@dataclass(frozen=True)
class Evaluation:
    map50_95: float
    map50: float
    exact_frames: float
    images: int
    classes: list[ClassScore]
    unseen: dict[str, Any] | None = None  # from `train`: the same figures on poses that training did not show

    def headline(self) -> dict[str, float]:
        return {"map50_95": self.map50_95, "map50": self.map50, "exact_frames": self.exact_frames}

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if value is not None}


def weakest_first(*evaluations: Evaluation) -> list[str]:
    """The classes that are weak in any of the evaluations."""
    weak = [item for evaluation in evaluations for item in evaluation.classes if item.weak]
    return list(dict.fromkeys(item.name for item in sorted(weak, key=lambda item: item.ap50_95 or 0)))


def load_scenes(examples: Sequence[Example], progress: Progress = silent, task: str = "Scoring") -> Iterator[Scene]:
    for done, scene in enumerate(map_ahead(Example.load, examples), 1):
        yield scene
        progress(task, done, len(examples))


def observe(detector: Detector, scenes: Iterable[Scene]) -> list[Outcome]:
    def look(detector: Detector, scene: Scene) -> Outcome:
        guesses = detector.guesses(scene.image, _FLOOR)
        return Outcome(guesses, drop_rivals(guesses, detector.manifest.nms), scene.xyxy, scene.class_id)

    return list(detector.map(look, scenes))


def evaluate(detector: Detector, scenes: Iterable[Scene], names: list[str]) -> Evaluation:
    """`names` starts with the detector's own; any further class counts as missed."""
    return score(observe(detector, scenes), names, detector.thresholds)


def score(outcomes: list[Outcome], names: list[str], thresholds: Array) -> Evaluation:
    if not any(len(outcome.true_class) for outcome in outcomes):
        raise InputError("the images to score on hold no labelled box")
    precision = _coco_precision(outcomes, len(names))
    accepted = [outcome.at(thresholds) for outcome in outcomes]
    tally = Tally.of(accepted)
    classes = []
    for class_id, name in enumerate(names):
        own = tally.only(class_id)
        if not len(own.true_class):
            classes.append(ClassScore(name, 0, None, None, None, None, weak=False))
            continue
        p, r, _ = (float(curve[0]) for curve in own.curves(np.zeros(1)))
        ap50, ap = float(precision[0, :, class_id].mean()), float(precision[:, :, class_id].mean())
        classes.append(ClassScore(name, len(own.true_class), p, r, ap50, ap, weak=ap < WEAK_BELOW))
    present = precision[:, :, np.unique(tally.true_class)]
    exact = float(np.mean([outcome.is_exact for outcome in accepted]))
    return Evaluation(float(present.mean()), float(present[0].mean()), exact, len(outcomes), classes)


def _coco_precision(outcomes: list[Outcome], classes: int) -> Array:
    """(10 IoU levels, 101 recall levels, classes)."""
    truth: list[dict[str, Any]] = []
    found: list[dict[str, Any]] = []
    for image_id, outcome in enumerate(outcomes):
        truth += _annotations(image_id, len(truth), outcome.true_xyxy, outcome.true_class, None)
        guesses = outcome.guesses
        found += _annotations(image_id, len(found), guesses.xyxy, guesses.class_id, guesses.confidence)
    if not found:
        return np.zeros((10, 101, classes))
    frame = {"images": [{"id": i} for i in range(len(outcomes))], "categories": [{"id": i} for i in range(classes)]}
    run = COCOeval_faster(COCO(frame | {"annotations": truth}), COCO(frame | {"annotations": found}), "bbox")
    run.params.areaRng, run.params.areaRngLbl = [[0, 1e12]], ["all"]
    run.params.maxDets = [max(100, max(len(outcome.true_class) for outcome in outcomes))]
    run.evaluate()
    run.accumulate()
    return run.eval["precision"][:, :, :, 0, 0]


def _annotations(
    image_id: int, last_id: int, xyxy: Array, class_id: Array, scores: Array | None
) -> list[dict[str, Any]]:
    return [
        {
            "id": last_id + 1 + row,
            "image_id": image_id,
            "category_id": int(class_id[row]),
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "area": (x2 - x1) * (y2 - y1),
            "iscrowd": 0,
            "score": 1.0 if scores is None else float(scores[row]),
        }
        for row, (x1, y1, x2, y2) in enumerate(xyxy.tolist())
    ]
