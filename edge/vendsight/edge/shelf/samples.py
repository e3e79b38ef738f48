"""Places on a remembered shelf, as samples. No I/O."""

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.wire import to_box
from vendsight.edge.crops import readable_sample
from vendsight.edge.shelf.memory import Item, Shelf
from vendsight.protos.v1.sample_pb2 import Detection, Sample

_SAME_PLACE = 0.7  # IoU


def sample_of_place(shelf: Shelf, xyxy: Array) -> Sample | None:
    shown = [item for item in shelf.items if not item.hidden]
    own = next((item for item in shown if boxes.iou(item.xyxy[None], xyxy[None]) > _SAME_PLACE), None)
    others = [_detection(item) for item in shown if item is not own]
    if sample := readable_sample(shelf.frame, _detection(own) if own else Detection(), xyxy, others):
        sample.worth = 0.1
    return sample


def question_about(shelf: Shelf, item: Item) -> Sample | None:
    """It has the item's own id, so it is stored once however often it is asked, and the answer finds the item."""
    if sample := sample_of_place(shelf, item.xyxy):
        sample.id, sample.on_shelf, sample.worth = item.id, True, 1
    return sample


def _detection(item: Item) -> Detection:
    name = item.name.best
    return Detection(name=name, confidence=item.name.votes.get(name, 0), box=to_box(item.xyxy))
