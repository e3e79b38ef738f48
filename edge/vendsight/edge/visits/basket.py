"""A step of the shelves as a basket. No I/O.

A basket is certain only if every change is explained, and everything that came or went has a sure name. What has not
changed does not matter, however doubtful: it cannot have been taken.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from vendsight.core import boxes
from vendsight.core.bundle import Certainty
from vendsight.edge.catalogue import Catalogue
from vendsight.edge.shelf.declaration import Disagreement
from vendsight.edge.shelf.memory import Item
from vendsight.edge.shelf.step import Change, Step
from vendsight.protos.v1 import basket_pb2 as pb

_IN_PLACE = 0.6  # IoU
_DID = {"gone": "went", "come": "came", "moved": "was moved", "covered": "is covered"}
_DOUBTS = {
    pb.DOUBT_HIDDEN_PRODUCT: "{name} may lie under something, or may have gone",
    pb.DOUBT_LOOK_ALIKE: "{name} {did}, or a look-alike did",
    pb.DOUBT_UNCERTAIN_PRODUCT: "something {did}, perhaps {name}",
    pb.DOUBT_UNKNOWN_OBJECT: "something that is no known product {did}",
    pb.DOUBT_CAMERAS_OVERLAP: "{name} {did}, and another camera may have seen the same one",
    pb.DOUBT_ADDED_IN_SALE: "{name} was added in a sale",
    pb.DOUBT_OUTSIDE_ASSORTMENT: "this cabinet does not sell {name}",
    pb.DOUBT_UNSPECIFIED: "{name} {did}",
}


@dataclass(frozen=True, eq=False)
class Finding:
    change: Change
    doubt: pb.Doubt.ValueType
    detail: str
    name: str  # the class that it counts for; empty for none


def judge(step: Step, kind: pb.VisitKind.ValueType, catalogue: Catalogue, certainty: Certainty) -> list[Finding]:
    """The doubtful ones first."""
    findings = []
    for change in step.changes:
        doubt, name = _doubt(change, kind, catalogue, certainty), ""
        if change.item and not change.item.name.is_unknown(certainty):
            name = change.item.name.best
        words = {"name": catalogue[name].name or "something", "did": _DID.get(change.kind, "went")}
        findings.append(Finding(change, doubt, _DOUBTS[doubt].format(**words), name))
    return sorted(findings, key=lambda finding: (not finding.doubt, finding.change.kind == "moved"))


def marks_of(step: Step, findings: Sequence[Finding], disagreements: Sequence[Disagreement]) -> list[pb.Mark]:
    marks = [
        pb.Mark(doubt=pb.DOUBT_CAMERA_MOVED, camera=camera, detail="the camera has moved, or its picture changed size")
        for camera in step.moved_cameras
    ]
    marks += [pb.Mark(doubt=f.doubt, camera=f.change.camera, detail=f.detail) for f in findings if f.doubt]
    if disagreements:
        marks.append(pb.Mark(doubt=pb.DOUBT_DECLARATION, detail="the cameras do not see what was declared"))
    return marks


def lines_of(step: Step, findings: Sequence[Finding], catalogue: Catalogue) -> list[pb.Line]:
    """A doubtful object counts as its likeliest product, as a start for the reviewer."""
    gone, come = (Counter(f.name for f in findings if f.name and f.change.kind == kind) for kind in ("gone", "come"))
    moved = (gone & come) + Counter(f.name for f in findings if _has_moved(f.change, step))
    taken, added = gone - come, come - gone
    return [
        catalogue.line(name, taken=taken[name], added=added[name], moved=moved[name])
        for name in sorted(gone | come | moved)
    ]


def count_stock(items: Iterable[Item], catalogue: Catalogue) -> list[pb.Line]:
    counts = Counter(item.name.sure for item in items if item.name.sure)
    return [catalogue.line(name, count=count) for name, count in sorted(counts.items())]


def _doubt(
    change: Change, kind: pb.VisitKind.ValueType, catalogue: Catalogue, certainty: Certainty
) -> pb.Doubt.ValueType:
    is_sale = kind == pb.VISIT_KIND_SALE
    if change.item is None or change.kind == "moved":
        return change.doubt
    name = change.item.name
    if change.kind == "covered":  # restockers put products before others all the time
        return pb.DOUBT_UNSPECIFIED if change.item.hidden and not is_sale else change.doubt
    if name.is_unknown(certainty):
        return pb.DOUBT_UNKNOWN_OBJECT
    if not name.sure:
        return pb.DOUBT_LOOK_ALIKE if name.is_look_alike(certainty) else pb.DOUBT_UNCERTAIN_PRODUCT
    if change.kind == "come" and is_sale:
        return pb.DOUBT_ADDED_IN_SALE
    if (change.kind == "come" and not catalogue.stocks(name.sure)) or (is_sale and not catalogue.sells(name.sure)):
        return pb.DOUBT_OUTSIDE_ASSORTMENT
    return change.doubt


def _has_moved(change: Change, step: Step) -> bool:
    if change.kind != "moved" or change.item is None or not change.item.name.sure:
        return False
    was = next(item.xyxy for item in step.before[change.from_camera].items if item.id == change.item.id)
    return change.from_camera != change.camera or bool(boxes.iou(was[None], change.xyxy[None]) < _IN_PLACE)
