"""One camera's new scene beside its remembered shelf: what stayed, what left its place, and what is new. No I/O.

The pictures say where something changed. The detector only proposes outlines for it, so what it misses is still seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.detections import Detections
from vendsight.core.images import size_of
from vendsight.edge.shelf.accounts import Account, Accountant
from vendsight.edge.shelf.departure import Departure, depart
from vendsight.edge.shelf.discovery import discover, first_look
from vendsight.edge.shelf.grouping import joined
from vendsight.edge.shelf.memory import Item, Shelf, boxes_of
from vendsight.edge.shelf.observer import SURELY_A_PRODUCT, SURELY_THERE, Look, Observer
from vendsight.edge.shelf.pixels.bare import Bare
from vendsight.edge.shelf.pixels.comparison import Comparison
from vendsight.edge.shelf.pixels.masks import closed, covered, middle_of, share_of, whole_pixels
from vendsight.edge.shelf.places import OTHER_PRINT, print_correlation

_TOUCHED = 0.02  # of a box's middle, changed
_OLD_PRINT = 0.7  # correlation
_SHOWED = 0.35  # of a box's core: unchanged, and not shelf


@dataclass(eq=False)
class Survey:
    frame: Image
    found: Detections
    bare: Bare
    stayed: list[Item] = field(default_factory=list)
    departures: list[Departure] = field(default_factory=list)
    arrivals: list[Item] = field(default_factory=list)
    vanished: list[Array] = field(default_factory=list)  # boxes of what went, and was no remembered object
    unmoved: set[str] = field(default_factory=set)  # ids of arrivals of which much is just as it was
    camera_moved: bool = False


def survey(shelf: Shelf, frame: Image, observer: Observer) -> Survey:
    look, small = observer.look(frame), observer.shrink(frame)
    if frame.shape == shelf.frame.shape and shelf.bare:
        old, found = (boxes.scale(x, size_of(frame), size_of(small)) for x in (boxes_of(shelf.items), look.found.xyxy))
        sure = np.vstack([old, found[look.found.confidence >= SURELY_A_PRODUCT]])
        if pictures := Comparison.of(observer.shrink(shelf.frame), small, shelf.bare, np.vstack([old, found]), sure):
            names = [observer.detector.names[class_id] for class_id in look.found.class_id]
            account = Accountant(shelf.items, old, look.found.moved(found), names, pictures).run()
            return _Surveyor(shelf, frame, look, pictures, account, observer).run()
    items, bare = first_look(frame, look, (), observer)
    return Survey(frame, look.found, bare, [], [Departure(item) for item in shelf.items], items, camera_moved=True)


@dataclass(frozen=True, eq=False)
class _Surveyor:
    """Turns an account, which is in the comparison's pixels, into items, which are in the frame's."""

    shelf: Shelf
    frame: Image
    look: Look
    pictures: Comparison
    account: Account
    observer: Observer

    def run(self) -> Survey:
        account, pictures, found = self.account, self.pictures, self.look.found.xyxy
        arrivals = [self._arrival(found[row], row, found[[r for r in account.new if r != row]]) for row in account.new]
        arrivals += [self._arrival(xyxy, None, found[account.new]) for xyxy in self._to_frame(account.strays)]
        arrivals = joined(
            arrivals, lambda xyxy, others: self._arrival(xyxy, None, boxes_of(others)), self.observer.certainty
        )
        stayed = [self._stayed(index) for index in account.staying]
        stayed += [item for item in arrivals if self._was_there(item)]
        arrivals = [item for item in arrivals if item not in stayed]
        for item in discover(self.look, [*stayed, *arrivals], pictures.things_now, pictures.outside, self.observer):
            (stayed if self._is_untouched(item) or self._was_there(item) else arrivals).append(item)
        taken = self._covered([item for item in (*stayed, *arrivals) if not item.hidden], 0.1)
        clear = ~taken & ~covered(taken.shape, self._to_map(found), 0.05)
        left, shown = [account.places[index] for index in account.left], account.revealed & ~self._covered(arrivals, 0)
        shown_left = [account.places[index] for index in account.left if not self.shelf.items[index].hidden]
        found_before = self.observer.look(self.shelf.frame).found if self.shelf.found is None else self.shelf.found
        departures = [
            depart(
                self.observer,
                found_before,
                self.shelf.items[index],
                place,
                [other for other in shown_left if other is not place],
                self.shelf.frame,
                pictures,
                shown,
                taken,
            )
            for index, place in zip(account.left, left, strict=True)
        ]
        bare = pictures.bare.updated(pictures.now.image, clear)
        vanished = list(self._to_frame(account.vanished))
        unmoved = {item.id for item in arrivals if self._has_shown(item) or self._has_its_print(item)}
        return Survey(self.frame, self.look.found, bare, stayed, departures, arrivals, vanished, unmoved)

    def _arrival(self, xyxy: Array, row: int | None, others_xyxy: Array) -> Item:
        # What is new shows only where the picture changed, which is a better outline than its colours give.
        changed = closed(self.pictures.changed[boxes.region(self._to_map(xyxy))], 9)
        return self.observer.sighting(self.look, xyxy, row, np.vstack([others_xyxy, self._staying()]), changed)

    def _stayed(self, index: int) -> Item:
        """One that shows more of itself than it did, or has slid, gets another look."""
        account, found, row = self.account, self.look.found.xyxy, self.account.again.get(index)
        item = replace(self.shelf.items[index], xyxy=self._to_frame(account.staying[index]))
        if row is None or boxes.share_inside(found[row][None], found[account.new]).sum() > 0.1:
            return item
        is_revealed = share_of(account.revealed, self._to_map(found[row])) > 0.06
        if index in account.nudged and item.name.sure:
            return item
        if not is_revealed and not account.places[index].is_touched:
            return item
        sighting = self.observer.sighting(self.look, found[row], row, self._staying(but=index))
        return item if sighting.name.speaks_against(item.name, self.observer.certainty) else item.seen_again(sighting)

    def _is_untouched(self, item: Item) -> bool:
        """Under glare a whole product can arrive with no pixel counted as changed, but its print is new."""
        box = self._to_map(item.xyxy)
        is_unchanged = share_of(self.pictures.changed, box) < _TOUCHED
        return is_unchanged and print_correlation(box, middle_of(box), self.pictures) >= OTHER_PRINT

    def _was_there(self, item: Item) -> bool:
        """Whether it only seems new: some of it showed, unnoticed, and the rest lay behind what has left."""
        account, pictures, box = self.account, self.pictures, self._to_map(item.xyxy)
        # What still shows has uncovered nothing: a change in its place may be a look-alike that has taken it.
        showing = [account.places[index].xyxy for index in account.left if account.places[index].still_shows]
        vacated = account.vacated & ~covered(account.vacated.shape, np.array(showing).reshape(-1, 4), 0)
        is_behind = share_of(pictures.changed & pictures.things_now & ~vacated, box) < 0.15
        is_another = all(self.shelf.items[index].name.best not in item.name.candidates for index in account.left)
        is_detected = max(item.name.votes.values(), default=0) >= SURELY_THERE
        return is_behind and is_another and is_detected and self._has_shown(item)

    def _has_shown(self, item: Item) -> bool:
        core = self._to_map(boxes.grow(item.xyxy, -0.2))
        return share_of(self.pictures.things_now & ~self.pictures.changed, core) >= _SHOWED

    def _has_its_print(self, item: Item) -> bool:
        """A pale pack can pass for shelf in every pixel, but the print in its place is not new."""
        core = self._to_map(boxes.grow(item.xyxy, -0.2))
        return print_correlation(core, middle_of(core), self.pictures) >= _OLD_PRINT

    def _staying(self, but: int = -1) -> Array:
        shown = [xyxy for i, xyxy in self.account.staying.items() if i != but and not self.shelf.items[i].hidden]
        return self._to_frame(np.array(shown).reshape(-1, 4))

    def _covered(self, items: Sequence[Item], margin: float) -> Array:
        return covered(self.pictures.changed.shape, self._to_map(boxes_of(items)), margin)

    def _to_frame(self, xyxy: Array) -> Array:
        return boxes.clip(boxes.scale(xyxy, size_of(self.pictures.changed), size_of(self.frame)), size_of(self.frame))

    def _to_map(self, xyxy: Array) -> Array:
        size = size_of(self.pictures.changed)
        return whole_pixels(boxes.scale(xyxy, size_of(self.frame), size), size)
