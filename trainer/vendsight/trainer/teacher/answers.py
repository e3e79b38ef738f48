"""The teacher's answer for each sample, and what a person's answer would be worth. No I/O.

An unregistered product must never become background or its look-alike. So background must also have stayed put, and a
product must also be the detector's choice, at that product's size and shape. All else is asked.
"""

import zlib
from collections import Counter
from collections.abc import Sequence

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.wire import to_xyxy
from vendsight.protos.v1 import sample_pb2 as pb
from vendsight.trainer.teacher.cutoffs import Cutoffs
from vendsight.trainer.teacher.likeness import Gallery, Looks

_CONFIDENT = 0.8  # the teacher never overrules the detector from here up
_LIKELY = 0.5  # a neighbour from here up counts as a product
_MOST_SHARED, _MOST_DISPUTED = 0.15, 0.8  # of a box, under products and under any detections
_SIZE_TOLERANCE = 1.18  # on each side
_DETECTOR_SAY = 0.15
_ALIKE = 0.5
_SPOT_CHECK = 20  # one answer in so many goes to a person too, to measure the teacher
_FADING = 0.6  # of worth, for each look-alike ahead in the queue


def suggest(
    samples: Sequence[pb.StoredSample],
    looks: Looks,
    middles: Looks,
    gallery: Gallery,
    cutoffs: Cutoffs,
    names: list[str],
    sides: Array,
) -> dict[int, pb.Suggestion]:
    """`middles` are the crops' middle parts, in which a product shows even if its box is loose or a hand is on it.

    `sides` is (classes, 2): each product's usual short and long side, as shares of the frame's long side.
    """
    form, identity = np.maximum(gallery.form(looks), gallery.form(middles)).max(axis=1), gallery.identity(looks)
    best, score = identity.argmax(axis=1), identity.max(axis=1)
    # For a reviewer's list the detector has a say too; the two err in different ways.
    votes = [np.equal(names, item.sample.detection.name) * item.sample.detection.confidence for item in samples]
    ranked = np.argsort(-(identity + _DETECTOR_SAY * np.array(votes)), axis=1)[:, :4]
    agreed = np.array([names[best[row]] == item.sample.detection.name for row, item in enumerate(samples)])
    fits = _fits(samples, sides[best], agreed)
    groups = _groups(gallery.directions(looks))
    wanders = _wandering(samples, groups)
    suggestions = []
    for row, stored in enumerate(samples):
        sample, pack_like = stored.sample, form[row] >= cutoffs.background
        moves, confident = sample.arrived or wanders[row], sample.detection.confidence >= _CONFIDENT
        alone = _shared(sample, _LIKELY) < _MOST_SHARED
        kind, leaning = pb.LABEL_KIND_UNSPECIFIED, pb.LABEL_KIND_PRODUCT if pack_like else pb.LABEL_KIND_NOT_A_PRODUCT
        if alone and _shared(sample, 0) < _MOST_DISPUTED and not (pack_like or moves or confident):
            kind = pb.LABEL_KIND_NOT_A_PRODUCT
        elif alone and pack_like and moves and agreed[row] and fits[row] and score[row] >= cutoffs.product[best[row]]:
            kind = pb.LABEL_KIND_PRODUCT
        possibly_new = bool(moves and alone and score[row] < cutoffs.stranger)
        if kind:
            worth = 0.5 if stored.number % _SPOT_CHECK == 0 else 0.1 * pack_like  # a checked box still teaches
        elif possibly_new or (confident and not pack_like):
            worth = 1.0
        else:
            worth = 0.9 - 0.2 * agreed[row] - 0.1 * confident if pack_like else 0.3
        likeliest = [names[class_id] for class_id in ranked[row] if identity[row, class_id] > -1]
        suggestions.append(
            pb.Suggestion(kind=kind, leaning=leaning, likeliest=likeliest, possibly_new=possibly_new, worth=worth)
        )
    _queue(samples, suggestions, groups)
    return {stored.number: suggestion for stored, suggestion in zip(samples, suggestions, strict=True)}


def _queue(samples: Sequence[pb.StoredSample], suggestions: list[pb.Suggestion], groups: Array) -> None:
    """Name the groups that one key can confirm, and let each look-alike be worth less than the one before."""
    ahead: Counter[int] = Counter()
    is_new = np.array([suggestion.possibly_new for suggestion in suggestions])
    for row in sorted(range(len(samples)), key=lambda row: -suggestions[row].worth):
        suggestion, strangers = suggestions[row], is_new[groups == groups[row]]
        if strangers.sum() >= 3 and strangers.mean() > 0.7:
            suggestion.group = f"new-{samples[groups[row]].number}"
        elif suggestion.leaning == pb.LABEL_KIND_PRODUCT:
            suggestion.group = f"like-{zlib.crc32(suggestion.likeliest[0].encode()):x}"
        else:
            suggestion.group = "background"
        suggestions[row].worth *= max(_FADING ** ahead[groups[row]], 0.05)
        ahead[groups[row]] += 1


def _place(sample: pb.Sample) -> Array:
    return to_xyxy(sample.detection.box) / max(sample.frame_width, sample.frame_height)


def _shared(sample: pb.Sample, least_confidence: float) -> float:
    """How much of the detection others cover."""
    others = [to_xyxy(item.box) for item in sample.neighbours if item.confidence >= least_confidence]
    return float(boxes.share_inside(to_xyxy(sample.detection.box)[None], np.array(others).reshape(-1, 4)).sum())


def _fits(samples: Sequence[pb.StoredSample], usual_sides: Array, agreed: Array) -> Array:
    """Whether each box has its product's size, allowing for how near each device's camera is."""
    places = np.array([_place(item.sample) for item in samples])
    ratios = np.log(np.sort(places[:, 2:] - places[:, :2], axis=1) / usual_sides)
    devices = np.array([item.device_id for item in samples])
    for device in np.unique(devices):
        if (known := (devices == device) & agreed & np.isfinite(ratios).all(axis=1)).sum() >= 10:
            ratios[devices == device] -= np.median(ratios[known])
    return (np.abs(ratios) <= np.log(_SIZE_TOLERANCE)).all(axis=1)


def _groups(directions: Array) -> Array:
    """For each crop, the row of its group's leader. Crops with most look-alikes lead."""
    alike = directions @ directions.T >= _ALIKE
    np.fill_diagonal(alike, True)
    groups = np.full(len(alike), -1)
    for row in np.argsort(-alike.sum(axis=1), kind="stable"):
        if groups[row] < 0:
            groups[alike[row] & (groups < 0)] = row
    return groups


def _wandering(samples: Sequence[pb.StoredSample], groups: Array) -> Array:
    """Whether each crop's group behaves as a product does: it mostly arrives, or lies in several places."""
    places, wanders = np.array([_place(item.sample) for item in samples]), np.zeros(len(samples), bool)
    arrived = np.array([item.sample.arrived for item in samples])
    for leader in np.unique(groups):
        members = groups == leader
        elsewhere = boxes.intersection(places[[leader]], places[members])[0] == 0
        wanders[members] = arrived[members].mean() >= 0.5 or elsewhere.mean() >= 1 / 3
    return wanders
