"""Scoring on poses that training never showed. A validation frame that repeats them in place only tests memory."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.detections import Detections
from vendsight.core.detector import Detector
from vendsight.trainer.datasets.dataset import Example
from vendsight.trainer.evaluation.matching import Outcome
from vendsight.trainer.evaluation.scoring import Evaluation, load_scenes, observe, score
from vendsight.trainer.scenes.library import Library
from vendsight.trainer.scenes.scene import Scene

_NUDGED = 0.25  # IoU: poses of one product this close are held out together
_MOST_FRAMES = 200


@dataclass(frozen=True)
class Unseen:
    """Images, and for each which of its boxes count."""

    examples: Sequence[Example]
    counted: Sequence[Array]

    @classmethod
    def in_validation(cls, library: Library, examples: Sequence[Example], scenes: Iterable[Scene]) -> "Unseen":
        poses, known = copy.deepcopy(library.poses), library.poses.count
        return cls(examples, [poses.number(scene.shrunk(library.imgsz)) >= known for scene in scenes])

    @classmethod
    def held_out(cls, library: Library, poses: set[int]) -> "Unseen":
        counted = [np.isin(numbers, list(poses)) for numbers in library.pose_of]
        chosen = [index for index, mask in enumerate(counted) if mask.any()]
        chosen = chosen[:: len(chosen) // _MOST_FRAMES + 1]
        return cls([library.examples[index] for index in chosen], [counted[index] for index in chosen])

    @property
    def share(self) -> float:
        return float(np.concatenate(self.counted).mean())

    def outcomes(self, detector: Detector) -> list[Outcome]:
        return list(map(_only, observe(detector, load_scenes(self.examples)), self.counted))


def poses_to_hold_out(library: Library, seed: int) -> set[int]:
    """One pose, with its nudges, of every second product that would still have another."""
    by_class = defaultdict(list)
    for showing in library.showings:
        by_class[showing.class_id].append(showing)
    rng, choices = np.random.default_rng(seed), []
    for _, showings in sorted(by_class.items()):
        places = np.array([library.scene(showing.image).xyxy[showing.row] for showing in showings])
        near = boxes.iou(places[rng.integers(len(places))][None], places)[0] > _NUDGED
        if not near.all():
            choices.append([showings[index].pose for index in np.flatnonzero(near)])
    return {pose for poses in choices[::2] for pose in poses}


def with_unseen(
    evaluation: Evaluation, unseen: Unseen, outcomes: list[Outcome], names: list[str], held_out: bool
) -> Evaluation:
    """`held_out` says that the outcomes are of poses held out of training, and not of validation's own."""
    count = sum(len(outcome.true_class) for outcome in outcomes)
    scores = score(outcomes, names, np.zeros(len(names))) if count else None
    figures = {
        "map50_95": scores.map50_95 if scores else None,
        "map50": scores.map50 if scores else None,
        "boxes": count,
        "held_out_of_training": held_out,
        "validation_repeats": 1 - unseen.share,
    }
    return replace(evaluation, unseen=figures)


def _only(outcome: Outcome, counted: Array) -> Outcome:
    """Without the other true boxes, and without the detections that are of them."""

    def rest(found: Detections) -> Detections:
        overlap = boxes.iou(found.xyxy, outcome.true_xyxy)
        of_others, of_counted = (overlap[:, side].max(axis=1, initial=0) for side in (~counted, counted))
        return found[of_others <= of_counted]

    return Outcome(rest(outcome.guesses), rest(outcome.found), outcome.true_xyxy[counted], outcome.true_class[counted])
