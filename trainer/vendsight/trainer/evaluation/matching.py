"""Pairing detections with true boxes."""

from dataclasses import dataclass, replace

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.detections import Detections


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a detector saw in one picture, beside what is there."""

    guesses: Detections  # with runner-up classes
    found: Detections  # one box for each object
    true_xyxy: Array
    true_class: Array

    def pairs(self, same_class: bool = True) -> Array:
        """For each detection, best first, the true box that it claims at IoU 0.5, or −1."""
        overlap = boxes.iou(self.found.xyxy, self.true_xyxy)
        if same_class:
            overlap = overlap * (self.found.class_id[:, None] == self.true_class)
        claimed = np.full(len(self.found), -1)
        for row in np.flatnonzero((overlap >= 0.5).any(axis=1)):
            if overlap[row].max() >= 0.5:
                claimed[row] = overlap[row].argmax()
                overlap[:, claimed[row]] = 0
        return claimed

    def fits(self) -> Array:
        """For each true box, its IoU with the detection of its class that claims it; 0 if none does."""
        pairs, fits = self.pairs(), np.zeros(len(self.true_class))
        rows = np.flatnonzero(pairs >= 0)
        fits[pairs[rows]] = boxes.iou(self.found.xyxy, self.true_xyxy)[rows, pairs[rows]]
        return fits

    def at(self, thresholds: Array) -> "Outcome":
        return replace(self, found=self.found.above(thresholds))

    @property
    def is_exact(self) -> bool:
        """Whether the products, by class and count, are right."""
        return np.array_equal(np.sort(self.found.class_id), np.sort(self.true_class))


@dataclass(frozen=True, eq=False)
class Tally:
    """All detections of a set of pictures, each marked right or wrong."""

    confidence: Array
    class_id: Array
    right: Array
    true_class: Array

    @classmethod
    def of(cls, outcomes: list[Outcome]) -> "Tally":
        return cls(
            np.concatenate([outcome.found.confidence for outcome in outcomes]),
            np.concatenate([outcome.found.class_id for outcome in outcomes]),
            np.concatenate([outcome.pairs() >= 0 for outcome in outcomes]),
            np.concatenate([outcome.true_class for outcome in outcomes]),
        )

    def only(self, class_id: int) -> "Tally":
        own = self.class_id == class_id
        return Tally(
            self.confidence[own], self.class_id[own], self.right[own], self.true_class[self.true_class == class_id]
        )

    def curves(self, thresholds: Array) -> tuple[Array, Array, Array]:
        """Precision, recall and F1 at each threshold."""
        kept = len(self.confidence) - np.searchsorted(np.sort(self.confidence), thresholds)
        right = self.right.sum() - np.searchsorted(np.sort(self.confidence[self.right]), thresholds)
        true = len(self.true_class)
        return right / np.maximum(kept, 1), right / max(true, 1), 2 * right / np.maximum(kept + true, 1)


def confusion(outcomes: list[Outcome], classes: int) -> Array:
    """Counts by true class (rows) and detected class (columns). The last of each is background."""
    matrix = np.zeros((classes + 1, classes + 1), np.int64)
    for outcome in outcomes:
        pairs = outcome.pairs(same_class=False)
        np.add.at(matrix, (np.append(outcome.true_class, classes)[pairs], outcome.found.class_id), 1)
        np.add.at(matrix[:, classes], np.delete(outcome.true_class, pairs[pairs >= 0]), 1)
    return matrix
