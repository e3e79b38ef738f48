"""Choosing the confidence at which a detection becomes a charge."""

import numpy as np

from vendsight.core.arrays import Array
from vendsight.trainer.evaluation.matching import Outcome, Tally

_CHOICES = np.arange(0.25, 0.901, 0.01)
_AS_GOOD = 0.005  # of F1
_OWN_THRESHOLD_AT = 100  # boxes at which a class's own best threshold counts for half


def best_threshold(tally: Tally) -> float:
    """The middle of the thresholds that tie for the best F1, which leaves room on both sides."""
    f1 = tally.curves(_CHOICES)[2]
    return float(np.median(_CHOICES[f1 >= f1.max() - _AS_GOOD]))


def choose_thresholds(outcomes: list[Outcome], classes: int) -> Array:
    """One for each class. A class leaves the shared threshold only as far as its evidence carries it."""
    tally = Tally.of(outcomes)
    shared = best_threshold(tally)
    thresholds = np.full(classes, shared)
    for class_id in range(classes):
        own = tally.only(class_id)
        if count := len(own.true_class):
            thresholds[class_id] += (best_threshold(own) - shared) * count / (count + _OWN_THRESHOLD_AT)
    return thresholds.round(3).astype(np.float32)
