"""The evidence on an object whose place no longer looks like it. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.detections import Detections
from vendsight.core.images import size_of
from vendsight.core.recognition.crop import Crop
from vendsight.edge.shelf.memory import Item
from vendsight.edge.shelf.names import BACKED
from vendsight.edge.shelf.observer import Observer
from vendsight.edge.shelf.pixels.comparison import Comparison
from vendsight.edge.shelf.places import Place

_EMPTIED = 0.3  # of an object's pixels, showing the shelf
_ACCOUNTED_FOR = 0.7  # or showing the shelf or a neighbour
_LINGERS = 0.8  # likeness of its place to how it looked, in print or in colour
_UNSTIRRED = 0.4  # of its print, unchanged to the pixel
_OWN = 0.25  # of its changed pixels, in no other departure
_WAS_THERE = 0.35  # likeness in print to its last view
_FAINT_EDGE = 3, 8  # grey levels across three pixels: where the shelf has been seen bare, and where it has not
_SECTORS, _OUTLINED = 12, 0.65  # directions from the middle of a place, and the share with an edge in them


@dataclass(frozen=True, eq=False)
class Departure:
    item: Item
    last_look: Crop | None = None  # as it lay just before, in the new scene's light
    still_shows: bool = False  # enough of it to say that it has stayed
    has_not_stirred: bool = False  # so that whatever changed on it is something else
    is_uncovered: bool = False  # its place shows the shelf, or neighbours that it stood before
    is_distinct: bool = True  # it was there, and was one product, which no other box accounts for
    has_stand_in: bool = False  # something in the shelf's own colours has taken its place


def depart(
    observer: Observer,
    found_before: Detections,
    item: Item,
    place: Place,
    others: Sequence[Place],
    before: Image,
    pictures: Comparison,
    shown: Array,
    taken: Array,
) -> Departure:
    """`others` have left too. `shown` is where neighbours have come into view, and `taken` is in any object's box."""
    region, view = boxes.region(place.xyxy), item.views[-1]
    crop, changed = Crop.cut(before, item.xyxy, view.mask), pictures.changed[region]
    rest = np.ones(pictures.changed.shape, bool)
    for other in others:
        rest[boxes.region(other.xyxy)] &= ~other.outline
    has_own = (rest[region] & changed & place.outline).sum() >= _OWN * (changed & place.outline).sum()
    was_there = view.correlation(crop, cv2.resize(changed.astype(np.uint8), size_of(view.mask))) >= _WAS_THERE
    was_there = was_there or observer.resemblance(crop, view)[1] >= _WAS_THERE
    revealed = float(np.average(shown[region], weights=place.weights))
    is_clear = place.emptied >= _EMPTIED or place.emptied + revealed >= _ACCOUNTED_FOR
    return Departure(
        item,
        Crop(pictures.light.at(boxes.scale(place.xyxy, size_of(pictures.changed), (1, 1)), crop.image), crop.mask),
        still_shows=place.still_shows,
        has_not_stirred=max(place.same_print, (1 - place.changed) * (place.emptied >= _EMPTIED)) >= _UNSTIRRED,
        is_uncovered=is_clear and not _lingers(place, pictures) and not place.is_blinded,
        is_distinct=bool(has_own and was_there) and not _is_several(item, found_before),
        has_stand_in=_is_outlined(place, pictures, taken),
    )


def _is_several(item: Item, found: Detections) -> bool:
    """Whether the detector saw two of a kind side by side in the object's box."""
    is_inside = boxes.share_inside(found.xyxy, item.xyxy[None])[:, 0] > 0.8
    parts = found[is_inside & (boxes.area(found.xyxy) < 0.7 * boxes.area(item.xyxy)) & (found.confidence >= BACKED)]
    is_apart = boxes.iou(parts.xyxy, parts.xyxy) < 0.3
    return bool((is_apart & (parts.class_id[:, None] == parts.class_id)).any())


def _lingers(place: Place, pictures: Comparison) -> bool:
    """Whether the place still has the object's look, though it passes for shelf: faintly, or on a fitting as dark."""
    region, weights = boxes.region(place.xyxy), place.weights / place.weights.max()
    if (free := weights * ~pictures.things_now[region]).sum() < _EMPTIED * weights.sum():
        return False
    then, now = (Crop.cut(each.image, place.xyxy, 255 * free) for each in (pictures.before, pictures.now))
    had, has = ((np.sqrt(each.energy[region]) * free).sum() for each in (pictures.before, pictures.now))
    has_its_colours = has > 0.6 * had and then.palette.smooth @ now.palette.smooth >= _LINGERS
    return bool(has_its_colours or then.correlation(now) >= _LINGERS)


def _is_outlined(place: Place, pictures: Comparison, taken: Array) -> bool:
    """Whether edges that the shelf lacks run round the place: all that shows of a card in the shelf's own colour."""
    near, around = (boxes.region(boxes.grow(place.xyxy, margin)) for margin in (0.2, 1))
    slope, free = pictures.new_slope[near], ~taken[near]
    usual = pictures.new_slope[around][pictures.clear[around]]
    is_edge = slope > np.maximum(
        np.where(pictures.bare.known[near], *_FAINT_EDGE), 1.5 * np.quantile(usual, 0.9) if usual.size else 0
    )
    down, across = np.meshgrid(*(np.linspace(-1, 1, side) for side in slope.shape), indexing="ij")
    sectors = ((np.arctan2(down, across) / (2 * np.pi) + 0.5) * _SECTORS).astype(int) % _SECTORS
    rim = np.maximum(np.abs(down), np.abs(across)) > 0.4
    whole, seen, edges = (np.bincount(sectors[rim & part], minlength=_SECTORS) for part in (rim, free, free & is_edge))
    outlined = edges > 2 * sum(slope.shape) / _SECTORS * 0.4
    return bool(outlined.sum() >= max(_OUTLINED * (seen > 0.6 * whole).sum(), _SECTORS / 2))
