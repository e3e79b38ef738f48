"""Crops of the places that changed, for whoever reviews a marked basket. No I/O."""

import time
import uuid
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from google.protobuf.timestamp_pb2 import Timestamp

from vendsight.core import boxes
from vendsight.core.images import encode_jpeg, size_of
from vendsight.core.wire import to_box
from vendsight.edge.baskets.basket import Change
from vendsight.edge.baskets.view import View
from vendsight.edge.sampling.sampler import crop_around
from vendsight.protos.v1.device_pb2 import Evidence
from vendsight.protos.v1.sample_pb2 import Detection, Sample

_MOST_PLACES, _MOST_NEIGHBOURS = 8, 16


def cut_evidence(
    changes: Sequence[Change], sides: Sequence[Mapping[str, View]], version: int, next_family: Callable[[], int]
) -> list[Evidence]:
    """Each place before and after, doubtful ones first. They are samples too, so an answer about one can teach."""
    evidence, places = [], list[Change]()
    for change in sorted(changes, key=lambda change: change.counts):
        shown = [place.xyxy for place in places if place.camera == change.camera]
        crop = crop_around(change.xyxy, size_of(sides[0][change.camera].image))
        if crop is None or boxes.iou(change.xyxy[None], np.array(shown).reshape(-1, 4)).max(initial=0) > 0.7:
            continue
        if len(places) == _MOST_PLACES:
            break
        places.append(change)
        for after, views in enumerate(sides):
            view = views[change.camera]
            overlap = boxes.iou(change.xyxy[None], view.xyxy)[0]
            own = int(overlap.argmax()) if overlap.max(initial=0) > 0.7 else None
            others = [
                row for row in np.flatnonzero(boxes.intersection(crop[None], view.xyxy)[0]).tolist() if row != own
            ]
            sample = Sample(
                id=uuid.uuid4().hex,
                captured_at=Timestamp(seconds=int(time.time())),
                version=version,
                frame_width=view.image.shape[1],
                frame_height=view.image.shape[0],
                crop=to_box(crop),
                detection=Detection(box=to_box(change.xyxy)),
                neighbours=[_detection(view, row) for row in others[:_MOST_NEIGHBOURS]],
                jpeg=encode_jpeg(view.image[boxes.region(crop)]),
                family=next_family(),
                worth=0.1,
                arrived=True,  # it changed in a visit, so the teacher must not take it for background
            )
            if own is not None:
                sample.detection.name, sample.detection.confidence = str(view.names[own]), float(view.confidence[own])
            evidence.append(Evidence(camera=change.camera, after=bool(after), sample=sample))
    return evidence


def _detection(view: View, row: int) -> Detection:
    return Detection(name=str(view.names[row]), confidence=float(view.confidence[row]), box=to_box(view.xyxy[row]))
