"""From the remembered shelves and new scenes to the next shelves, and the changes between them. No I/O.

Every changed place ends up in one `Change`. It is free of doubt only on positive evidence: an object has gone if its
place shows the shelf or a known neighbour, and it is nowhere else. That the detector no longer finds it counts for
nothing.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.edge.shelf.departure import Departure
from vendsight.edge.shelf.identity import identify
from vendsight.edge.shelf.memory import Item, Shelf, boxes_of
from vendsight.edge.shelf.observer import Observer
from vendsight.edge.shelf.survey import Survey
from vendsight.protos.v1 import basket_pb2 as pb

Kind = Literal["gone", "come", "moved", "covered", "unexplained"]

_REARRANGED = 3  # objects moved
_ONE_THING = 0.6  # of a box, inside another's


@dataclass(frozen=True, eq=False)
class Change:
    kind: Kind
    camera: str
    xyxy: Array  # where it is now, or where it was if it is nowhere
    item: Item | None = None
    doubt: pb.Doubt.ValueType = pb.DOUBT_UNSPECIFIED  # about what happened; an item's name may be doubtful too
    from_camera: str = ""  # of what moved


@dataclass(frozen=True, eq=False)
class Step:
    before: Mapping[str, Shelf]
    after: Mapping[str, Shelf]  # the same cameras or more
    changes: list[Change]
    moved_cameras: list[str]


def step(
    shelves: Mapping[str, Shelf], surveys: Mapping[str, Survey], observer: Observer, assortment: Collection[str]
) -> Step:
    """Over all cameras at once, since a product put back on another shelf has only moved."""
    departures = [(camera, departure) for camera, survey in surveys.items() for departure in survey.departures]
    arrivals = [(camera, item) for camera, survey in surveys.items() for item in survey.arrivals]
    identities = identify([departure for _, departure in departures], [item for _, item in arrivals], observer)
    items = {camera: list(survey.stayed) for camera, survey in surveys.items()}
    changes, unseen = list[Change](), list(next((shelf.unseen for shelf in shelves.values()), ()))

    for index, (camera, seen) in enumerate(arrivals):
        if index in identities.pairs:
            origin, departure = departures[identities.pairs[index]]
            (item,) = judged([departure.item.seen_again(seen)], observer, assortment)
            changes.append(Change("moved", camera, item.xyxy, item, from_camera=origin))
            if departure.has_not_stirred or (origin == camera and _is_another(departure, seen, surveys[camera])):
                changes.append(Change("unexplained", origin, departure.item.xyxy, doubt=pb.DOUBT_UNKNOWN_OBJECT))
        elif seen.name.best in unseen and _has_come_into_view(seen, surveys[camera], observer):
            unseen.remove(seen.name.best)
            item = replace(seen, name=replace(seen.name, sure=seen.name.best, source="declared"))
        else:
            (item,) = judged([seen], observer, assortment)
            changes.append(Change("come", camera, item.xyxy, item))
        items[camera].append(item)

    keeps_covered = _nothing_else_could_be_it(changes)
    for index, (camera, departure) in enumerate(departures):
        if index in identities.pairs.values():
            continue
        if departure.still_shows:  # whatever changed on it is a change of its own
            items[camera].append(departure.item)
            if not _holds_another_change(departure, surveys[camera]):
                changes.append(Change("unexplained", camera, departure.item.xyxy, doubt=pb.DOUBT_UNKNOWN_OBJECT))
            continue
        if _lies_under_an_arrival(departure, surveys[camera]):  # which may be as grey as the shelf
            departure = replace(departure, is_uncovered=False)
        change, hidden = _fate(camera, departure, index in identities.unsure), replace(departure.item, hidden=True)
        if change.kind == "covered" and keeps_covered and hidden.name.is_solid and not surveys[camera].camera_moved:
            items[camera].append(hidden)
            change = replace(change, item=hidden)
        elif change.kind == "gone" and index in identities.unsure:  # so that the sale is marked in which it does leave
            host_camera, host = arrivals[identities.unsure[index]]
            items[host_camera].append(replace(hidden, xyxy=host.xyxy))
        changes.append(change)

    after = {
        name: shelf if list(shelf.unseen) == unseen else replace(shelf, unseen=tuple(unseen))
        for name, shelf in shelves.items()
    }
    for camera, survey in surveys.items():
        changes += [Change("unexplained", camera, xyxy, doubt=pb.DOUBT_UNKNOWN_OBJECT) for xyxy in survey.vanished]
        kept = judged(items[camera], observer, assortment)
        after[camera] = replace(after[camera], frame=survey.frame, items=kept, bare=survey.bare, found=survey.found)
    moved = [camera for camera, survey in surveys.items() if survey.camera_moved]
    return Step(shelves, after, [_unless_counted_twice(change, changes) for change in changes], moved)


def _is_another(departure: Departure, item: Item, survey: Survey) -> bool:
    """Whether it has not moved at all. It lay unnoticed beside what has left, or the old box held both."""
    old, new = departure.item.xyxy, item.xyxy
    inside = boxes.share_inside(new[None], old[None])[0, 0]
    kept = boxes.area(new) / boxes.area(old) if inside > 0.85 else 1
    has_lain_there = item.id in survey.unmoved and (kept < 0.85 or (inside < 0.5 and departure.is_uncovered))
    return bool(has_lain_there or (kept < 0.6 and departure.is_uncovered)) and not departure.item.hidden


def _holds_another_change(departure: Departure, survey: Survey) -> bool:
    others = [*survey.arrivals, *(other.item for other in survey.departures if not other.still_shows)]
    xyxy = np.vstack([boxes_of(others), *survey.vanished])
    return bool(boxes.intersection(departure.item.xyxy[None], xyxy).any())


def _lies_under_an_arrival(departure: Departure, survey: Survey) -> bool:
    arrived = boxes_of([item for item in survey.arrivals if item.id not in survey.unmoved])
    return bool((boxes.share_inside(departure.item.xyxy[None], arrived) > _ONE_THING).any())


def _has_come_into_view(item: Item, survey: Survey, observer: Observer) -> bool:
    """Whether it looks like a product, and lies where something that has left could have hidden it."""
    is_likely = item.name.likeness.get(item.name.best, 0) >= observer.certainty.plausible + 0.1
    vacated = boxes_of([departure.item for departure in survey.departures if not departure.item.hidden])
    return is_likely and bool(boxes.share_inside(item.xyxy[None], vacated).sum() >= 0.3)


def _nothing_else_could_be_it(changes: Sequence[Change]) -> bool:
    """Whether an object whose place is covered is best thought to lie there still.

    Not if something new has no sure name, which is likelier the same object turned round, nor if much was rearranged.
    """
    names = [change.item.name for change in changes if change.kind == "come" and change.item]
    is_rearranged = sum(change.kind == "moved" for change in changes) > _REARRANGED
    return not is_rearranged and not any(name.is_solid and not name.sure for name in names)


def _fate(camera: str, departure: Departure, may_be_elsewhere: bool) -> Change:
    item, doubt = departure.item, pb.DOUBT_UNSPECIFIED
    if not departure.is_uncovered:
        return Change("covered", camera, item.xyxy, item, pb.DOUBT_HIDDEN_PRODUCT)
    if item.hidden or may_be_elsewhere:  # what nobody has seen since it was covered may have left long ago
        doubt = pb.DOUBT_HIDDEN_PRODUCT
    elif departure.has_stand_in:
        doubt = pb.DOUBT_UNKNOWN_OBJECT
    elif not departure.is_distinct:
        doubt = pb.DOUBT_UNCERTAIN_PRODUCT
    return Change("gone", camera, item.xyxy, item, doubt)


def _unless_counted_twice(change: Change, changes: list[Change]) -> Change:
    """One product may be two items: in the views of two cameras, or in two boxes of one."""
    if change.kind not in ("gone", "come") or change.doubt or change.item is None:
        return change
    for other in changes:
        if other is change or other.item is None or change.item.name.best not in other.item.name.candidates:
            continue
        if {other.camera, other.from_camera or other.camera} != {change.camera}:
            return replace(change, doubt=pb.DOUBT_CAMERAS_OVERLAP)
        if other.kind == change.kind and boxes.share_inside(change.xyxy[None], other.xyxy[None]) > _ONE_THING:
            return replace(change, doubt=pb.DOUBT_UNCERTAIN_PRODUCT)
    return change


def judged(items: Sequence[Item], observer: Observer, assortment: Collection[str]) -> tuple[Item, ...]:
    return tuple(replace(item, name=item.name.judged(observer.certainty, assortment)) for item in items)
