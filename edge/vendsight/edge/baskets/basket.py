"""The difference between the shelves before and after. No I/O.

A basket is certain only if every place that changed is explained by a product that the detector is sure of. What has
not changed does not matter, however doubtful: it cannot have been taken.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.edge.baskets.strangers import is_new_ground, strangers
from vendsight.edge.baskets.view import View
from vendsight.edge.fleet.catalogue import Catalogue
from vendsight.protos.v1 import basket_pb2 as pb

_IN_PLACE = 0.6  # IoU
_UNTOUCHED = 14  # grey levels, in every cell of the box
_CERTAIN = 0.8  # a threshold is set where errors balance; a charge asks for more
_FAINT = 0.5
_HIDDEN = 0.6  # of a box, under others


@dataclass(frozen=True, eq=False)
class Change:
    """Something that is in one view only."""

    camera: str
    after: bool
    xyxy: Array
    name: str = ""  # empty for an unknown object
    confidence: float = 0
    counts: bool = False


@dataclass
class Difference:
    lines: list[pb.Line] = field(default_factory=list)
    marks: list[pb.Mark] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)

    def mark(self, doubt: pb.Doubt.ValueType, camera: str, detail: str) -> None:
        if (mark := pb.Mark(doubt=doubt, camera=camera, detail=detail)) not in self.marks:
            self.marks.append(mark)


def compare(
    before: Mapping[str, View], after: Mapping[str, View], kind: pb.VisitKind.ValueType, catalogue: Catalogue
) -> Difference:
    """Over the cameras that both sides have. A product put back on another shelf has only moved."""
    result = Difference()
    for camera in sorted(before.keys() & after.keys()):
        if before[camera].image.shape != after[camera].image.shape:
            result.mark(pb.DOUBT_INTERRUPTED, camera, "the camera's picture changed size")
        else:
            _compare_shelf(camera, before[camera], after[camera], catalogue, result)
    gone, come = (Counter(c.name for c in result.changes if c.counts and c.after == side) for side in (False, True))
    for name in sorted(gone | come):
        moved, entry = min(gone[name], come[name]), catalogue[name]
        result.lines.append(
            line := catalogue.line(name, taken=gone[name] - moved, added=come[name] - moved, moved=moved)
        )
        if line.added and kind == pb.VISIT_KIND_SALE:
            result.mark(pb.DOUBT_ADDED_IN_SALE, "", f"{entry.name} was added in a sale")
        if (line.added or (line.taken and kind == pb.VISIT_KIND_SALE)) and not catalogue.sells(name):
            result.mark(pb.DOUBT_OUTSIDE_ASSORTMENT, "", f"this cabinet does not sell {entry.name}")
    if kind == pb.VISIT_KIND_SALE:
        _mark_hidden(result, gone - come, catalogue)
    return result


def count_stock(views: Iterable[View], catalogue: Catalogue) -> list[pb.Line]:
    counts = Counter(name for view in views for name in view.names[view.sure].tolist())
    return [catalogue.line(name, count=count) for name, count in sorted(counts.items())]


def _compare_shelf(camera: str, before: View, after: View, catalogue: Catalogue, result: Difference) -> None:
    touched = _touched(before, after)
    overlap = boxes.iou(before.xyxy, after.xyxy) * (before.names[:, None] == after.names)
    # The same class in the same place has stayed, if the detector is sure of it on either side.
    overlap *= (before.sure & ~before.look_alike)[:, None] | (after.sure & ~after.look_alike)
    stayed = boxes.pair_up(overlap * touched[0][:, None] * touched[1], _IN_PLACE)
    for side, (view, other) in enumerate([(before, after), (after, before)]):
        noise = (view.confidence < _FAINT) & ~view.sure & is_new_ground(view.xyxy, view, other)
        for row in np.setdiff1d(np.flatnonzero(touched[side] & ~noise), [pair[side] for pair in stayed]).astype(int):
            name, sure = str(view.names[row]), bool(view.sure[row])
            result.changes.append(Change(camera, bool(side), view.xyxy[row], name, float(view.confidence[row]), sure))
            if view.look_alike[row]:
                result.mark(pb.DOUBT_LOOK_ALIKE, camera, f"{catalogue[name].name} could be a look-alike")
            elif not sure or view.confidence[row] < _CERTAIN:
                result.mark(pb.DOUBT_UNCERTAIN_PRODUCT, camera, f"unsure of {catalogue[name].name}")
        for xyxy in strangers(view, other):
            result.changes.append(Change(camera, bool(side), xyxy))
            result.mark(pb.DOUBT_UNKNOWN_OBJECT, camera, f"something that is no known product {('went', 'came')[side]}")
            for name in (
                before.names[before.sure & (boxes.share_inside(before.xyxy, xyxy[None])[:, 0] > 0.3)] if side else ()
            ):
                result.mark(pb.DOUBT_HIDDEN_PRODUCT, camera, f"{catalogue[str(name)].name} may lie under it")


def _touched(before: View, after: View) -> list[Array]:
    """For each view's boxes, whether the pixels there have changed. An object counts as touched if its twin does."""
    difference = cv2.blur(after.image.astype(np.int16) - before.image, (4, 4))
    changed = np.abs(difference).max(axis=2) > _UNTOUCHED
    first, second = (
        np.array([changed[boxes.region(xyxy)].sum() > 0.01 * boxes.area(xyxy) for xyxy in view.xyxy], bool)
        for view in (before, after)
    )
    for row, column in boxes.pair_up(boxes.iou(before.xyxy, after.xyxy), _IN_PLACE):
        first[row] = second[column] = first[row] or second[column]
    return [first, second]


def _mark_hidden(result: Difference, taken: Counter[str], catalogue: Catalogue) -> None:
    """A product that seems taken may lie under one that was moved there."""
    for gone in (change for change in result.changes if not change.after and taken[change.name]):
        over = [
            change.xyxy for change in result.changes if change.after and change.name and change.camera == gone.camera
        ]
        if boxes.share_inside(gone.xyxy[None], np.array(over).reshape(-1, 4)).sum() > _HIDDEN:
            result.mark(
                pb.DOUBT_HIDDEN_PRODUCT, gone.camera, f"{catalogue[gone.name].name} may lie under another product"
            )
