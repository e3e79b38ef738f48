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


def answer_frame(true_xyxy: Array, true_names: Sequence[str], known: Sequence[str]) -> pb.Label:
    if not set(true_names) <= set(known):
        return pb.Label(kind=pb.LABEL_KIND_UNCLEAR)
    products = [pb.Detection(name=name, box=to_box(xyxy)) for name, xyxy in zip(true_names, true_xyxy, strict=True)]
    return pb.Label(kind=pb.LABEL_KIND_FRAME, products=products)


def spoil(label: pb.Label, sample: pb.Sample, known: Sequence[str], rng: np.random.Generator) -> pb.Label:
    """A wrong answer: another product, a product for background, or background for a product."""
    others = [name for name in known if name != label.name]
    if sample.whole_frame:
        return pb.Label(kind=pb.LABEL_KIND_FRAME, products=label.products[1:])
    if label.kind == pb.LABEL_KIND_PRODUCT and (not others or rng.random() < 0.5):
        return pb.Label(kind=pb.LABEL_KIND_NOT_A_PRODUCT)
    box = label.box if label.HasField("box") else sample.detection.box
    return pb.Label(kind=pb.LABEL_KIND_PRODUCT, name=others[rng.integers(len(others))], box=box)
