"""The places that changed, for whoever reviews a marked basket. No I/O."""

from collections.abc import Callable, Sequence

from vendsight.core import boxes
from vendsight.core.images import size_of
from vendsight.core.wire import to_box
from vendsight.edge.shelf.samples import question_about, sample_of_place
from vendsight.edge.shelf.step import Step
from vendsight.edge.visits.basket import Finding
from vendsight.protos.v1.basket_pb2 import Place
from vendsight.protos.v1.device_pb2 import UploadVisitRequest

MOST_SHOWN = 16
_MOST_LISTED = 200


def add_evidence(
    visit: UploadVisitRequest, step: Step, findings: Sequence[Finding], next_family: Callable[[], int], most_shown: int
) -> None:
    """List every place, and show the first ones before and after. They are samples too, so an answer can teach."""
    for finding in findings[:_MOST_LISTED]:
        change = finding.change
        place: Place = visit.basket.places.add(
            camera=change.camera, box=to_box(change.xyxy), detail=finding.detail, doubtful=bool(finding.doubt)
        )
        before, after = step.before[change.camera], step.after[change.camera]
        if len(visit.evidence) >= 2 * most_shown:
            continue
        # If the picture changed size, the box is in the pixels of the frame that shows the object.
        own = after if change.kind in ("come", "moved") else before
        first, second = (
            sample_of_place(shelf, boxes.scale(change.xyxy, size_of(own.frame), size_of(shelf.frame)))
            for shelf in (before, after)
        )
        if change.kind == "come" and change.item and not change.item.name.sure:
            second = question_about(after, change.item)
        if first and second:
            place.before_id, place.after_id = first.id, second.id
            for is_after, sample in enumerate((first, second)):
                sample.version, sample.family = visit.basket.version, next_family()
                visit.evidence.add(camera=change.camera, after=bool(is_after), sample=sample)
