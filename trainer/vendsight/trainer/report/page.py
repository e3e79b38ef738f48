"""`eval --report`: one HTML page that needs no other file."""

import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.detector import Detector
from vendsight.core.drawing import draw_detections
from vendsight.core.images import encode_jpeg
from vendsight.core.progress import Progress
from vendsight.trainer.datasets.dataset import Dataset, Example
from vendsight.trainer.evaluation.matching import Outcome, Tally, confusion
from vendsight.trainer.evaluation.scoring import load_scenes, score
from vendsight.trainer.evaluation.speed import milliseconds_per_frame
from vendsight.trainer.evaluation.thresholds import best_threshold
from vendsight.trainer.models.checkpoint import from_bundle
from vendsight.trainer.models.cost import cost
from vendsight.trainer.report import charts
from vendsight.trainer.report.robustness import MOST_IMAGES, measure_robustness

_WORST = 12
_MATRIX_CLASSES = 40
_PICTURE_SIDE = 640


def write_report(
    path: Path,
    detector: Detector,
    dataset: Dataset,
    examples: Sequence[Example],
    outcomes: list[Outcome],
    progress: Progress,
) -> dict[str, Any]:
    """Returns the figures that a plain evaluation lacks."""
    names, evaluation, tally = dataset.names, score(outcomes, dataset.names, detector.thresholds), Tally.of(outcomes)
    accepted = [outcome.at(detector.thresholds) for outcome in outcomes]
    weak, best = [item.weak for item in evaluation.classes], best_threshold(tally)
    (milliseconds,) = milliseconds_per_frame([detector], [scene.image for scene in load_scenes(examples[:10])])
    figures = {
        **cost(from_bundle(detector.bundle)),
        "frames_per_second": round(1000 / milliseconds, 1),
        "best_threshold": round(best, 3),
        "robustness": measure_robustness(detector, examples, names, progress),
    }
    matrix = confusion(accepted, len(names))
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    page = environment.get_template("page.html").render(
        figures,
        detector=detector,
        source=dataset.source.name,
        evaluation=evaluation,
        names=names,
        best_f1=tally.curves(np.array([best]))[2][0],
        curves=[chart(tally, weak, best) for chart in (charts.precision_recall, charts.f1_by_threshold)],
        matrix=matrix,
        shown=_most_confused(matrix),
        worst=_worst(examples, accepted, names),
        most_images=MOST_IMAGES,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8", errors="replace")
    return figures


def _most_confused(matrix: Array) -> list[int]:
    """The classes that occur; of many, those with most mistakes."""
    involved = (matrix.sum(axis=0) + matrix.sum(axis=1))[:-1]
    ranked = np.argsort(2 * matrix.diagonal()[:-1] - involved, kind="stable")
    return sorted(ranked[involved[ranked] > 0][:_MATRIX_CLASSES].tolist())


def _worst(examples: Sequence[Example], accepted: list[Outcome], names: list[str]) -> list[dict[str, Any]]:
    pairs = [outcome.pairs() for outcome in accepted]
    missed = [np.setdiff1d(np.arange(len(o.true_class)), p) for o, p in zip(accepted, pairs, strict=True)]
    mistakes = np.array([len(lost) + (p < 0).sum() for lost, p in zip(missed, pairs, strict=True)])
    listed = []
    for index in np.argsort(-mistakes, kind="stable")[: min(_WORST, np.count_nonzero(mistakes))]:
        outcome, scene = accepted[index], examples[index].load()
        small = scene.shrunk(_PICTURE_SIDE)
        for x1, y1, x2, y2 in small.xyxy[missed[index]].astype(int).tolist():
            cv2.rectangle(small.image, (x1, y1), (x2, y2), (255, 255, 255), 4)
        found = outcome.found.moved(boxes.scale(outcome.found.xyxy, scene.size, small.size))
        listed.append(
            {
                "name": examples[index].path.name,
                "jpeg": encode_jpeg(draw_detections(small.image, found, names), 80),
                "missed": [names[class_id] for class_id in outcome.true_class[missed[index]]],
                "false": [names[class_id] for class_id in found.class_id[pairs[index] < 0]],
            }
        )
    return listed
