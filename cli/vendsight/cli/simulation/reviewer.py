"""Answering reviews from a dataset's labels, as a careful person who sees only the crop would. No I/O."""

from collections.abc import Sequence

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.wire import to_box, to_xyxy
from vendsight.protos.v1 import sample_pb2 as pb

_WHOLE = 0.85  # of a product's box inside the crop
_CENTRAL = 0.3  # IoU with the detection: a neighbour in the margin is not what the crop is of
_TOUCHED = 0.2  # of the detection, or of a product


def answer(sample: pb.Sample, true_xyxy: Array, true_names: Sequence[str], known: Sequence[str]) -> pb.Label:
    crop, detected = to_xyxy(sample.crop), to_xyxy(sample.detection.box)[None]
    overlap = boxes.iou(detected, true_xyxy)[0] * (boxes.share_inside(true_xyxy, crop[None])[:, 0] >= _WHOLE)
    if overlap.max(initial=0) >= _CENTRAL and (name := true_names[overlap.argmax()]) in known:
        seen = np.clip(true_xyxy[overlap.argmax()], np.tile(crop[:2], 2), np.tile(crop[2:], 2))
        return pb.Label(kind=pb.LABEL_KIND_PRODUCT, name=name, box=to_box(seen))
    touched = max(boxes.share_inside(detected, true_xyxy).sum(), boxes.share_inside(true_xyxy, detected).max(initial=0))
    return pb.Label(kind=pb.LABEL_KIND_UNCLEAR if touched > _TOUCHED else pb.LABEL_KIND_NOT_A_PRODUCT)
