"""Joining boxes that are parts of one product. The detector splits a side that it has never seen. No I/O."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.bundle import Certainty
from vendsight.edge.shelf.memory import Item
from vendsight.edge.shelf.names import BACKED
from vendsight.edge.shelf.observer import SURELY_THERE

_INSIDE = 0.65  # of a part's box
_COMPACT = 1.3  # the box around two parts is at most this many times their area
_CONFIDENT = 0.7  # the detector's confidence in a whole product
_MOST_TRIES = 8  # each costs a look by the recogniser

Sight = Callable[[Array, Sequence[Item]], Item]  # what lies in a box, given the other items


def joined(items: Sequence[Item], sight: Sight, certainty: Certainty) -> list[Item]:
    """Of objects that were all first seen in one scene."""
    items, tried = list(items), set[tuple[str, str]]()
    while len(tried) < _MOST_TRIES:
        pairs = [pair for pair in combinations(items, 2) if (pair[0].id, pair[1].id) not in tried]
        if not (pairs := [pair for pair in pairs if _may_be_one(*pair, certainty)]):
            break
        first, second = max(pairs, key=lambda pair: _inside(*pair))
        tried.add((first.id, second.id))
        others = [item for item in items if item not in (first, second)]
        whole = sight(around(first.xyxy, second.xyxy), others)
        if _is_one(whole, first, second, certainty):
            larger = max(first, second, key=lambda item: float(boxes.area(item.xyxy)))
            items = [*others, replace(whole, name=replace(whole.name, votes=larger.name.votes))]
    return items


def around(first_xyxy: Array, second_xyxy: Array) -> Array:
    return np.concatenate([np.minimum(first_xyxy[:2], second_xyxy[:2]), np.maximum(first_xyxy[2:], second_xyxy[2:])])


def _inside(first: Item, second: Item) -> float:
    """The share of the smaller box that lies in the larger."""
    shared = boxes.intersection(first.xyxy[None], second.xyxy[None])[0, 0]
    return float(shared / min(boxes.area(first.xyxy), boxes.area(second.xyxy)))


def _vote(item: Item) -> float:
    return max(item.name.votes.values(), default=0)


def _score(item: Item) -> float:
    return max(item.name.likeness.values(), default=0)


def _is_whole(item: Item, certainty: Certainty) -> bool:
    return bool(item.name.judged(certainty, ()).sure) and item.name.votes.get(item.name.best, 0) >= _CONFIDENT


def _is_plainly_seen(item: Item, certainty: Certainty) -> bool:
    return _score(item) >= certainty.likeness and item.name.votes.get(item.name.best, 0) >= BACKED


def _may_be_one(first: Item, second: Item, certainty: Certainty) -> bool:
    if not boxes.intersection(boxes.grow(first.xyxy, 0.05)[None], second.xyxy[None]).any():
        return False
    area = boxes.area(first.xyxy) + boxes.area(second.xyxy) - boxes.intersection(first.xyxy[None], second.xyxy[None])
    if boxes.area(around(first.xyxy, second.xyxy)) > _COMPACT * area:
        return False
    wholes = _is_whole(first, certainty) + _is_whole(second, certainty)
    return wholes == 0 or (wholes == 1 and _inside(first, second) >= _INSIDE)


def _is_one(whole: Item, first: Item, second: Item, certainty: Certainty) -> bool:
    part, rest = sorted((first, second), key=lambda item: float(boxes.area(item.xyxy)))
    is_inside, is_alike = _inside(first, second) >= _INSIDE, part.name.best == rest.name.best
    if part.name.judged(certainty, ()).sure and not is_alike and part.name.best not in whole.name.candidates:
        return False
    if not is_alike and part.name.votes.get(part.name.best, 0) >= SURELY_THERE and part.name.likeness:
        return False  # the detector and the recogniser agree on it, though it is half hidden
    if not is_inside and all(_is_plainly_seen(item, certainty) for item in (part, rest)):
        return False  # two of a kind in a row look as much like their product as one does
    if is_inside and (_vote(part) < 0.4 or (is_alike and _vote(part) < _CONFIDENT)):
        return True
    if not whole.name.likeness:
        return False
    # Two products in one box look less like either than each does alone; a product's parts look less like it.
    if is_inside:
        return _score(part) < certainty.plausible or _score(whole) > max(_score(part), _score(rest) + 0.03)
    return _score(whole) > max(_score(part), _score(rest), certainty.plausible) - 0.05 * is_alike
