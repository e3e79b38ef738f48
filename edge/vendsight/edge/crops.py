"""Cutting crops that may leave the cabinet. No I/O."""

import time
import uuid
from collections.abc import Sequence

import cv2
import numpy as np
from google.protobuf.timestamp_pb2 import Timestamp

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image, Size
from vendsight.core.images import encode_jpeg, size_of
from vendsight.core.letterbox import Letterbox
from vendsight.core.wire import to_box
from vendsight.protos.v1.sample_pb2 import Detection, Sample

MOST_NEIGHBOURS = 16
_MARGIN = 0.15
_LEAST_SIDE = 4  # pixels
_MOST_OF_FRAME = 0.75  # a larger crop is as good as the whole frame, which leaves only if the operator says so
_READABLE, _QUALITY = 448, 85  # the long side, in pixels, and the JPEG quality at which a pack's print can be read


def crop_around(xyxy: Array, size_wh: Size) -> Array | None:
    """A box and its margin in whole pixels; None for what is too small or too large to send."""
    reach = boxes.grow(xyxy, _MARGIN)
    crop = boxes.clip(np.concatenate([np.floor(reach[:2]), np.ceil(reach[2:])]), size_wh)
    fits = min(xyxy[2:] - xyxy[:2]) >= _LEAST_SIDE and boxes.area(crop) <= _MOST_OF_FRAME * np.prod(size_wh)
    return crop if fits else None


def readable_sample(frame: Image, own: Detection, xyxy: Array, others: Sequence[Detection]) -> Sample | None:
    """A place at the camera's resolution, for a person. `others` are the detections that may reach into it."""
    if (crop := crop_around(xyxy, size_of(frame))) is None:
        return None
    image = frame[boxes.region(crop)]
    if max(image.shape) > _READABLE:
        image = cv2.resize(image, Letterbox.fit(size_of(image), _READABLE, 1).scaled_wh, interpolation=cv2.INTER_AREA)
    places = np.array([[box.x1, box.y1, box.x2, box.y2] for box in (other.box for other in others)]).reshape(-1, 4)
    touching = np.flatnonzero(boxes.intersection(crop[None], places)[0])[:MOST_NEIGHBOURS]
    return Sample(
        id=uuid.uuid4().hex,
        captured_at=Timestamp(seconds=int(time.time())),
        frame_width=frame.shape[1],
        frame_height=frame.shape[0],
        crop=to_box(crop),
        detection=Detection(name=own.name, confidence=own.confidence, box=to_box(xyxy)),
        neighbours=[others[index] for index in touching],
        jpeg=encode_jpeg(image, _QUALITY),
        arrived=True,  # the shelf saw it come or go, so the teacher must not take it for background
    )
