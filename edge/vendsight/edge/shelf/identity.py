"""Which of the objects that left their places are the ones that turned up elsewhere. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vendsight.core import boxes
from vendsight.core.recognition.crop import Crop
from vendsight.edge.shelf.departure import Departure
from vendsight.edge.shelf.memory import Item
from vendsight.edge.shelf.names import BACKED
from vendsight.edge.shelf.observer import Observer

_SAME_OBJECT = 0.45  # likeness
_SOME_PRINT, _SAME_PRINT = 0.24, 0.42  # of that, from print: a card in a product's colours stays under the second
_PLAINLY_THE_SAME = 0.9
_HOPELESS_COLOUR = -0.25
_CLEAR_LEAD = 0.15
_STACKED = 0.7  # IoU
_SHOWS_IN = 0.35  # of one object's print, in a new object that may be two
_LIES_ON = 0.13  # how much more of one object's print shows on another than did before


@dataclass(frozen=True)
class Identities:
    pairs: dict[int, int]  # for each arrival that is a departure, which
    unsure: dict[int, int]  # for a departure that could as well be one of those arrivals, or lie on it, which


def identify(departures: Sequence[Departure], arrivals: Sequence[Item], observer: Observer) -> Identities:
    scores = np.array([[_likeness(old, new, observer) for old in departures] for new in arrivals])
    scores = scores.reshape(len(arrivals), len(departures))
    pairs, unsure = dict(boxes.pair_up(scores, _SAME_OBJECT)), {}
    for other in set(range(len(departures))) - set(pairs.values()):
        missing = departures[other]
        for new, old in pairs.items():
            is_same_product = missing.item.name.sure and missing.item.name.sure == departures[old].item.name.sure
            # Which of two identical packs has moved does not matter, unless one may now lie on the other.
            may_be_stacked = boxes.iou(arrivals[new].xyxy[None], departures[old].item.xyxy[None])[0, 0] > _STACKED
            is_rival = may_be_stacked if is_same_product else scores[new, other] > scores[new, old] - _CLEAR_LEAD
            if is_rival or _lies_on(missing, departures[old], arrivals[new], observer):
                unsure[other] = new
        for new in set(range(len(arrivals))) - pairs.keys():
            if _shows_in(missing, arrivals[new], observer):
                unsure[other] = new
    return Identities(pairs, unsure)


def _likeness(old: Departure, new: Item, observer: Observer) -> float:
    certainty, name = observer.certainty, old.item.name.best
    seen = new.name.judged(certainty, ()).sure
    if new.name.speaks_against(old.item.name, certainty):
        return 0
    is_backed = new.name.votes.get(name, 0) >= BACKED
    is_likely = new.name.best == name and new.name.likeness.get(name, 0) >= certainty.plausible + _CLEAR_LEAD
    # A card is left over the product's very place, and may fool the detector.
    is_in_place = boxes.share_inside(old.item.xyxy[None], new.xyxy[None]) > 0.75
    least = _SOME_PRINT if (is_backed or is_likely) and not is_in_place else _SAME_PRINT
    resemblances = [_both_ways(new.views[-1], view, observer) for view in old.item.views]
    # Its last look is in today's light, but takes the recogniser's time.
    if old.last_look and max(map(sum, resemblances)) < _PLAINLY_THE_SAME:
        resemblances.append(_both_ways(new.views[-1], old.last_look, observer))
    printed = [(colour, in_print) for colour, in_print in resemblances if in_print >= least]
    scores = [colour + in_print for colour, in_print in printed if colour > _HOPELESS_COLOUR]
    if printed and is_backed:  # fog and glare spoil colours
        scores.append(_SAME_OBJECT)
    may_be_turned = is_backed and new.name.likeness and not is_in_place  # the gallery knows its other sides
    if seen and seen == name and (printed or may_be_turned):
        scores.append(new.name.likeness.get(name, certainty.likeness))
    return max(scores, default=0)


def _both_ways(first: Crop, second: Crop, observer: Observer) -> tuple[float, float]:
    colour, in_print = observer.resemblance(first, second)
    return colour, min(in_print, observer.resemblance(second, first)[1]) if in_print >= _SOME_PRINT else in_print


def _shows_in(missing: Departure, new: Item, observer: Observer) -> bool:
    """Whether a new object that is mostly another product may be the two together."""
    if missing.item.name.best in new.name.candidates or new.name.is_unknown(observer.certainty):
        return False
    return observer.resemblance(missing.item.views[-1], new.views[-1])[1] >= _SHOWS_IN


def _lies_on(missing: Departure, old: Departure, new: Item, observer: Observer) -> bool:
    if boxes.area(missing.item.xyxy) > 1.5 * boxes.area(new.xyxy):
        return False
    look = missing.item.views[-1]
    before = max(observer.resemblance(look, view)[1] for view in old.item.views)
    return observer.resemblance(look, new.views[-1])[1] - before >= _LIES_ON
