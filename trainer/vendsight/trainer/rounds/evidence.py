"""One version's marks on a trial and on base validation, in units that can be paired with another version's."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from vendsight.core.arrays import Array
from vendsight.core.detector import Detector
from vendsight.trainer.evaluation.matching import Outcome
from vendsight.trainer.evaluation.scoring import Evaluation, observe, score
from vendsight.trainer.rounds.trial import Trial
from vendsight.trainer.scenes.scene import Scene


@dataclass(frozen=True, eq=False)
class Marks:
    """Every array has an entry for each group of scenes, at the version's own thresholds."""

    evaluation: Evaluation | None  # None with no scenes
    quality: Array  # products found, credited for the fit of their boxes, over products and false detections
    false_positives: Array  # in a scene
    exact: Array
    found: dict[str, Array]  # by class, for the groups that show it


@dataclass(frozen=True, eq=False)
class Record:
    base: Marks
    reviewed: Marks
    filled: Marks
    photographed: dict[str, Array]  # by class: whether it is found, in each scene of its held-out photographs
    witnesses: Array  # whether each is still seen as it was


def examine(detector: Detector, trial: Trial, base: Iterable[Scene], names: list[str]) -> Record:
    witnesses = [outcome.at(detector.thresholds) for outcome in observe(detector, trial.witnesses)]
    return Record(
        mark_base(detector, base, names),
        _mark_groups(detector, trial.reviewed, names),
        _mark_groups(detector, trial.filled, names),
        _found_first(detector, trial.photographed, names),
        np.array([outcome.fits().all() for outcome in witnesses], float),
    )


def mark_base(detector: Detector, scenes: Iterable[Scene], names: list[str]) -> Marks:
    return _mark([[(outcome, None)] for outcome in observe(detector, scenes)], detector, names)


def _found_first(detector: Detector, scenes: list[Scene], names: list[str]) -> dict[str, Array]:
    found = defaultdict(list)
    for outcome in observe(detector, scenes):
        found[names[outcome.true_class[0]]].append(outcome.at(detector.thresholds).fits()[0] > 0)
    return {name: np.array(each, float) for name, each in found.items()}


def _mark_groups(detector: Detector, groups: list[list[Scene]], names: list[str]) -> Marks:
    seen = [list(zip(observe(detector, group), (scene.rough for scene in group), strict=True)) for group in groups]
    return _mark(seen, detector, names)


def _mark(groups: list[list[tuple[Outcome, Array | None]]], detector: Detector, names: list[str]) -> Marks:
    rows, found = [], defaultdict(list)
    for group in groups:
        accepted = [outcome.at(detector.thresholds) for outcome, _ in group]
        fits = np.concatenate([outcome.fits() for outcome in accepted])
        rough = np.concatenate([np.zeros(len(o.true_class), bool) if rough is None else rough for o, rough in group])
        credit = np.where(rough, fits > 0, np.clip((fits - 0.45) / 0.5, 0, 1))  # an unchecked box is no measure of fit
        false = sum(len(outcome.found) for outcome in accepted) - np.count_nonzero(fits)
        quality = credit.sum() / (len(fits) + false) if len(fits) + false else 1.0
        rows.append((quality, false / len(group), np.mean([outcome.is_exact for outcome in accepted])))
        true_class = np.concatenate([outcome.true_class for outcome in accepted])
        for class_id in np.unique(true_class):
            found[names[class_id]].append(np.mean(fits[true_class == class_id] > 0))
    outcomes = [outcome for group in groups for outcome, _ in group]
    quality, false_positives, exact = np.array(rows).reshape(-1, 3).T
    evaluation = score(outcomes, names, detector.thresholds) if found else None
    return Marks(
        evaluation, quality, false_positives, exact, {name: np.array(shares) for name, shares in found.items()}
    )
