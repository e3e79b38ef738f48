"""Looking again at objects that nobody has touched: with a new version, or in a new light. No I/O."""

from collections.abc import Collection
from dataclasses import replace
from functools import reduce

import cv2

from vendsight.core.recognition.crop import Crop
from vendsight.edge.shelf.discovery import first_look
from vendsight.edge.shelf.memory import Item, Shelf
from vendsight.edge.shelf.names import Name
from vendsight.edge.shelf.observer import Look, Observer
from vendsight.edge.shelf.step import judged

_SAME_POSE = 0.8  # correlation; with less, a neighbour has come before it, whose name it must not take
_NEW_LIGHT = 8  # grey levels
_MOST_LOOKS = 8  # in one go, since a door may be waiting


def by_this_version(shelf: Shelf, observer: Observer, assortment: Collection[str]) -> Shelf:
    """Sure names stay, and doubtful ones are judged anew from their views."""
    if shelf.seen_by == observer.key:
        return shelf
    look = observer.look(shelf.frame)
    known = [item if item.name.source else _named_anew(item, look, observer) for item in shelf.items]
    items, bare = first_look(shelf.frame, look, known, observer)
    if shelf.bare and shelf.bare.known.shape == bare.known.shape:
        bare = shelf.bare
    return replace(shelf, items=judged(items, observer, assortment), bare=bare, found=look.found, seen_by=observer.key)


def in_this_light(shelf: Shelf, observer: Observer, assortment: Collection[str]) -> Shelf:
    """An object that arrived behind fog or glare can be named once that has cleared."""
    due = [item for item in shelf.items if not item.name.source and not item.hidden and _is_relit(item, shelf)]
    if not due:
        return shelf
    look = observer.look(shelf.frame)
    again = {item.id: item.seen_again(observer.resighting(look, item)) for item in due[:_MOST_LOOKS]}
    return replace(shelf, items=judged([again.get(item.id, item) for item in shelf.items], observer, assortment))


def _named_anew(item: Item, look: Look, observer: Observer) -> Item:
    """The detector's vote goes with the newest view alone, since that is how the object lies now."""
    *earlier, newest = map(observer.recognise, item.views)
    name = observer.votes(look, None if item.hidden else look.row_of(item.xyxy)).with_view(newest)
    return replace(item, name=reduce(Name.with_later, earlier, name))


def _is_relit(item: Item, shelf: Shelf) -> bool:
    crop = Crop.cut(shelf.frame, item.xyxy, item.views[-1].mask)
    is_new = all(cv2.absdiff(crop.image, view.image).mean() > _NEW_LIGHT for view in item.views)
    return is_new and item.views[-1].correlation(crop) >= _SAME_POSE
