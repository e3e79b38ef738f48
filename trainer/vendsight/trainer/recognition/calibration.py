"""How sure a version may be of a name, from poses that it did not train on. No I/O."""

from collections.abc import Sequence

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.bundle import Certainty
from vendsight.core.recognition.gallery import Gallery, best_by_name
from vendsight.trainer.evaluation.matching import Outcome

_MISLABELLED = 0.005  # share of true boxes; without this allowance one slip in the labels would stop every sale
_NUDGED = 0.25  # IoU: a view this near another of its product is hardly another pose
_MOST_VIEWS = 400
_ABOVE = 0.02  # how far a bar stands above the worst mistake
# A small catalogue shows too few near misses to measure, so neither bar goes under what sixty groceries needed.
_LEAST_LIKENESS, _LEAST_LEAD = 0.74, 0.12


def detector_confidence(outcomes: Sequence[Outcome]) -> float:
    """The confidence from which the detector named nothing wrongly, and which most of its right answers reach."""
    confidences, rights = [], []
    for outcome in outcomes:
        pairs = outcome.pairs(same_class=False)
        confidences.append(outcome.found.confidence[pairs >= 0])
        rights.append(outcome.found.class_id[pairs >= 0] == outcome.true_class[pairs[pairs >= 0]])
    confidence, right, default = np.concatenate(confidences), np.concatenate(rights), Certainty().confidence
    usual = np.clip(np.quantile(confidence[right], 0.1), 0.6, default) if right.any() else default
    wrong = np.sort(confidence[~right])[::-1][int(_MISLABELLED * len(right)) :]
    return round(float(np.clip(wrong.max(initial=0) + _ABOVE, usual, 0.99)), 3)


def recogniser_certainty(gallery: Gallery, places: Array) -> Certainty:
    """Each view is named twice: without its own pose, and as a stranger, without its product.

    `places` holds each view's box, as fractions of its frame.
    """
    own, strangers, wrong_leads = [], [], []
    for index in range(0, len(places), len(places) // _MOST_VIEWS + 1):
        name, scores = gallery.names[index], gallery.likeness_of_view(index)
        is_same_pose = (gallery.names == name) & (boxes.iou(places[index][None], places)[0] > _NUDGED)
        by_name = best_by_name(gallery.names[~is_same_pose].tolist(), scores[~is_same_pose])
        right = by_name.pop(name, None)
        strangers.append(stranger := max(by_name.values(), default=0))
        if right is not None:
            own.append(right)
            wrong_leads.append((stranger - right) * (stranger >= _LEAST_LIKENESS))
    # Where every product has a twin, no bar keeps twins out and lets products in. Then the lead has to decide.
    likeness = min(np.quantile(strangers, 1 - _MISLABELLED) + _ABOVE, np.median(own) if own else np.inf)
    return Certainty(
        likeness=round(max(float(likeness), _LEAST_LIKENESS), 3),
        lead=round(max([*wrong_leads, _LEAST_LEAD]), 3),
    )
