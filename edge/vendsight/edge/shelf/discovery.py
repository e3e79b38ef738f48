"""Finding objects that no change points to, because they were there before the cabinet looked. No I/O."""

from collections.abc import Sequence

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.images import size_of
from vendsight.edge.shelf.grouping import joined
from vendsight.edge.shelf.memory import Item, boxes_of
from vendsight.edge.shelf.observer import SURELY_A_PRODUCT, SURELY_THERE, Look, Observer
from vendsight.edge.shelf.pixels.bare import Bare, surroundings
from vendsight.edge.shelf.pixels.difference import Picture
from vendsight.edge.shelf.pixels.masks import covered, share_of, whole_pixels

_UNCLAIMED = 0.35  # of a faint detection's middle: not shelf, and in no other object's box
_BEYOND = 0.8
_MOST_INSIDE, _MOST_IN_ITS_KIND = 0.85, 0.5  # of a confident one: in any other box, and in all of the same product's
_SAME_BOX = 0.45  # IoU


def first_look(frame: Image, look: Look, known: Sequence[Item], observer: Observer) -> tuple[list[Item], Bare]:
    """The objects and the bare shelf in a frame with none before it. `known` are already remembered in it."""
    picture = Picture(observer.shrink(frame).astype(np.float32))
    shape, size = picture.image.shape[:2], size_of(picture.image)
    old, found = (boxes.scale(xyxy, size_of(frame), size) for xyxy in (boxes_of(known), look.found.xyxy))
    clear = ~covered(shape, np.vstack([old, found]), 0.05)
    sure = covered(shape, np.vstack([old, found[look.found.confidence >= SURELY_A_PRODUCT]]))
    things = Bare.unknown(picture.image).things_on(picture, clear)
    return [*known, *discover(look, known, things, surroundings(picture, clear, sure), observer)], Bare(
        picture.image, clear
    )


def discover(look: Look, known: Sequence[Item], things: Array, outside: Array, observer: Observer) -> list[Item]:
    """Objects for the detections around `things` that no other object accounts for, and are not `outside`."""
    found, rows, frame_wh = look.found, list[int](), size_of(look.image)
    names = [observer.detector.names[class_id] for class_id in found.class_id]
    rest = things & ~covered(things.shape, boxes.scale(boxes_of(known), frame_wh, size_of(things)))
    for row, box in enumerate(whole_pixels(boxes.scale(found.xyxy, frame_wh, size_of(things)), size_of(things))):
        if share_of(outside, box) > _BEYOND:
            continue
        own, taken = found.xyxy[row][None], np.vstack([boxes_of(known), found.xyxy[rows]])
        taken_names = [item.name.best for item in known] + [names[other] for other in rows]
        # Slanted neighbours' boxes cover much of one another, but a box over several of its own kind is no object.
        inside = boxes.share_inside(own, taken)[0]
        is_apart = (
            inside[np.isin(taken_names, names[row])].sum() < _MOST_IN_ITS_KIND and inside.max(initial=0) < _MOST_INSIDE
        )
        is_apart &= boxes.iou(own, taken).max(initial=0) < _SAME_BOX
        if (is_apart and found.confidence[row] >= SURELY_THERE) or share_of(rest, box) >= _UNCLAIMED:
            rows.append(row)
            rest[boxes.region(box)] = False
    items = []
    for row in rows:
        neighbours = np.vstack([boxes_of(known), found.xyxy[[other for other in rows if other != row]]])
        items.append(observer.sighting(look, found.xyxy[row], row, neighbours))

    def sight(xyxy: Array, others: Sequence[Item]) -> Item:
        return observer.sighting(look, xyxy, None, boxes_of([*known, *others]))

    return joined(items, sight, observer.certainty)
