"""Accounting for every changed pixel of one camera, by boxes and masks alone. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.detections import Detections
from vendsight.core.images import size_of
from vendsight.edge.shelf.memory import Item
from vendsight.edge.shelf.observer import SURELY_THERE
from vendsight.edge.shelf.pixels.comparison import Comparison
from vendsight.edge.shelf.pixels.masks import closed, covered, patches_of, share_of, whole_pixels
from vendsight.edge.shelf.places import Nudge, Place, examine, find_nudged

_SAME_BOX, _VERY_BOX = 0.5, 0.75  # IoU
_FRESH = 0.22  # of a box's middle: changed, and not shelf
_LEAST_AREA = 0.06  # of the usual product's box; a smaller change is a crumb or a reflection
_LEAST_PIXELS, _MOST_PIXELS = 50, 250
_SLID = 0.15  # of an object, changed
_SLIVER = 0.12  # of a box


@dataclass(frozen=True, eq=False)
class Account:
    """Objects go by their index on the shelf, and detections by their row."""

    places: list[Place]
    left: list[int]  # objects whose place no longer looks like them
    staying: dict[int, Array]  # the others, each with its box
    nudged: set[int]  # of those, the ones that have slid
    again: dict[int, int]  # and the detection of each, if any
    vacated: Array  # where the objects that left or slid were
    revealed: Array  # where those that stay have come into view
    new: list[int]  # detections of something new
    strays: Array  # boxes of something new that the detector missed
    vanished: Array  # boxes of what went, and was no remembered object


class Accountant:
    def __init__(
        self, items: Sequence[Item], xyxy: Array, found: Detections, names: Sequence[str], pictures: Comparison
    ) -> None:
        """`xyxy` holds the items' boxes in the older picture, and `names` the detections' classes."""
        self._items, self._confidence, self._names, self._pictures = items, found.confidence, names, pictures
        self._shape, self._exact = pictures.changed.shape, pictures.moved_boxes(xyxy)
        self._old, self._found = (whole_pixels(x, size_of(pictures.changed)) for x in (self._exact, found.xyxy))
        self._places = examine(items, self._old, pictures)
        self._fresh = pictures.changed & pictures.things_now
        usual = np.median(boxes.area(xyxy)) if len(xyxy) else np.inf
        self._least_area = float(np.clip(_LEAST_AREA * usual, _LEAST_PIXELS, _MOST_PIXELS))

    def run(self) -> Account:
        found = self._nudged()
        left = {index for index in range(len(self._items)) if self._has_left(index) and index not in found}
        # One that is found where it was has only had a neighbour's edge change in its box.
        nudged = {i: nudge for i, nudge in found.items() if self._places[i].changed >= _SLID or self._has_left(i)}
        while True:
            account = self._account(sorted(left), nudged)
            # An object that holds a change which nothing else explains has not simply stayed.
            unexplained = np.vstack([account.strays, account.vanished])
            holds = boxes.share_inside(unexplained, self._old).max(axis=0, initial=0) > 0.7
            if not (more := {i for i in account.staying.keys() - found if holds[i] and self._places[i].is_touched}):
                return account
            left |= more

    def _account(self, left: list[int], nudges: dict[int, Nudge]) -> Account:
        shape, nudged = self._shape, {index: each.xyxy for index, each in nudges.items()}
        staying = {index: nudged.get(index, box) for index, box in enumerate(self._exact) if index not in left}
        shown = {index: box for index, box in staying.items() if not self._items[index].hidden}
        vacated = covered(shape, self._old[[*left, *nudged]], 0.06)
        again = self._seen_again(shown, left, vacated, list(nudged))
        known = [box for index, box in shown.items() if index in again or self._items[index].name.sure]
        extents = np.vstack([_stacked(known), self._found[list(again.values())]])
        revealed = covered(shape, extents, 0.04) & vacated & self._fresh
        explained = revealed | covered(shape, _stacked(list(nudged.values())), 0.04)
        rows = self._proposals(set(again.values()), left, explained)
        new = covered(shape, self._found[rows], 0.08)
        strays = patches_of(self._fresh & ~explained & ~new, self._least_area)
        if faint := [self._changed_pixels(index) for index in left if self._is_faint(index)]:
            # What left made so small a change that the same one elsewhere could be it.
            strays = patches_of(closed(self._fresh & ~explained & ~new, 9), max(0.3 * min(faint), _LEAST_PIXELS / 2))
        vanished = patches_of(self._went_unexplained(left, nudges) & ~new, self._least_area)
        shrunk = [index for index, row in again.items() if self._has_shrunk(index, row, left, index in nudged)]
        vanished = np.vstack([vanished, self._old[shrunk]])
        strays = strays[~self._are_slivers(strays, extents, left) & ~self._are_fittings(strays, left)]
        return Account(self._places, left, staying, set(nudged), again, vacated, revealed, rows, strays, vanished)

    def _went_unexplained(self, left: list[int], nudges: dict[int, Nudge]) -> Array:
        pictures = self._pictures
        # What nobody ever noticed has been remembered as shelf, but it had print or edges where now there are none.
        went = pictures.changed & (pictures.things_before | pictures.difference.printed) & ~pictures.things_now
        # Such a thing may have been wedged in a neighbour's box, and the neighbour jostled as it was drawn out.
        for nudge in nudges.values():
            went &= ~nudge.explains
        # A box may cut the end off its product, so a little beyond it is still that product's.
        away = [index for index in left if not self._places[index].still_shows]
        return went & ~covered(self._shape, self._old[away], 0.15)

    def _has_shrunk(self, index: int, row: int, left: list[int], has_slid: bool) -> bool:
        """Whether an object's box held another, which has left it. The last of a long row is only a little of it."""
        kept, emptied = boxes.area(self._found[row]) / boxes.area(self._old[index]), self._places[index].emptied
        is_smaller = (kept < 0.65 and emptied >= 0.04) or (kept < 0.85 and emptied >= 0.08 and not has_slid)
        is_apart = not boxes.intersection(self._old[index][None], self._old[left]).any()
        return bool(is_smaller and is_apart)

    def _changed_pixels(self, index: int) -> int:
        return int(self._pictures.changed[boxes.region(self._old[index])].sum())

    def _is_faint(self, index: int) -> bool:
        return not self._items[index].hidden and self._changed_pixels(index) < 2 * self._least_area

    def _has_left(self, index: int) -> bool:
        place = self._places[index]
        return (place.changed >= 0.3 or place.is_blinded) if self._items[index].hidden else place.is_disturbed

    def _nudged(self) -> dict[int, Nudge]:
        nudged = {}
        for index, place in enumerate(self._places):
            if place.is_touched and not self._items[index].hidden:
                nudge = find_nudged(place, self._pictures, self._least_area)
                # In a row of identical products, what looks like it may be the next one.
                if nudge and boxes.iou(nudge.xyxy[None], self._old)[0].argmax() == index:
                    nudged[index] = nudge
        return nudged

    def _seen_again(self, shown: dict[int, Array], left: list[int], vacated: Array, slid: list[int]) -> dict[int, int]:
        """The detection of each object that stayed. One that a neighbour no longer hides has a larger box."""
        indices, xyxy = list(shown), _stacked(list(shown.values()))
        overlap, inside = boxes.iou(xyxy, self._found), boxes.share_inside(xyxy, self._found)
        agrees = np.array([np.isin(self._names, self._items[index].name.candidates) for index in indices], bool)
        agrees = agrees.reshape(overlap.shape)
        fresh, unaccounted = (
            np.array([share_of(mask, box) for box in self._found]) for mask in (self._fresh, self._fresh & ~vacated)
        )
        fits = (overlap >= _SAME_BOX) & (agrees | (fresh < 0.5))
        fits |= (overlap >= _VERY_BOX) & np.isin(indices, slid)[:, None]  # its pixels have changed, but it was followed
        fits |= agrees & (inside > 0.7) & (unaccounted < 0.1) & (fresh < 0.85)
        fits &= overlap >= boxes.iou(self._old[left], self._found).max(axis=0, initial=0) - 0.3 * agrees
        pairs = boxes.pair_up(fits * (overlap + 0.3 * agrees + 0.2 * self._confidence), 1e-6)
        return {indices[row]: column for row, column in pairs}

    def _proposals(self, used: set[int], left: list[int], explained: Array) -> list[int]:
        """Detections that account for changed pixels which nothing more confident has.

        One in the very place of an object that seems to have left is proposed however little has changed in it, and so
        is one of a product that hardly shows against the shelf.
        """
        rows: list[int] = []
        overlap = boxes.iou(self._old[left], self._found) * (self._confidence >= SURELY_THERE)
        missing = {self._items[index].name.best for index in left if self._is_faint(index)}
        in_place = {row for _, row in boxes.pair_up(overlap, _SAME_BOX)}
        beyond_cores, unclaimed = self._fresh.copy(), self._fresh & ~explained
        for row, box in enumerate(self._found):
            is_sure = self._confidence[row] >= SURELY_THERE
            least = _FRESH / 4 if row in in_place else _FRESH
            is_free = boxes.iou(box[None], self._found[[*used, *rows]]).max(initial=0) <= 0.3
            if is_free and self._names[row] in missing:
                least = _FRESH / 6
            if row not in used and share_of(beyond_cores if is_sure else unclaimed, box) >= least:
                rows.append(row)
                beyond_cores[boxes.region(boxes.grow(box, -0.12))] = unclaimed[boxes.region(box)] = False
        return rows

    def _are_slivers(self, xyxy: Array, staying_xyxy: Array, left: list[int]) -> Array:
        """Whether each is only an edge of a jostled object: small beside it, and too small to be what has left."""
        inside = boxes.share_inside(xyxy, boxes.grow(staying_xyxy, 0.1))
        is_small = boxes.area(xyxy) < _SLIVER * ((inside > 0.3) * boxes.area(staying_xyxy)).sum(axis=1)
        is_small &= boxes.area(xyxy) < 0.5 * boxes.area(self._old[left]).min(initial=np.inf)
        # A change in the middle of an object is no edge. Something may have been lifted off it.
        is_central = (boxes.share_inside(xyxy, boxes.grow(staying_xyxy, -0.2)) > 0.7).any(axis=1)
        return is_small & ~is_central & (inside.sum(axis=1) > 0.9)

    def _are_fittings(self, xyxy: Array, left: list[int]) -> Array:
        """Whether each is a small part of the cabinet itself, which what has left had always hidden."""
        hidden_by = boxes.share_inside(xyxy, boxes.grow(self._old[left], 0.1)) > 0.9
        is_small = boxes.area(xyxy) < 2 * _SLIVER * boxes.area(self._old[left]).min(initial=np.inf)
        is_unseen = np.array([share_of(self._pictures.bare.known, box) < 0.5 for box in xyxy], bool)
        return hidden_by.any(axis=1) & is_small & is_unseen


def _stacked(xyxy: list[Array]) -> Array:
    return np.array(xyxy, np.float32).reshape(-1, 4)
