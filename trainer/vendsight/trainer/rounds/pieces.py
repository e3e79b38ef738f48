"""Labelled samples as pieces that know their place in the detector's input."""

from dataclasses import dataclass

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Size
from vendsight.core.images import decode_image
from vendsight.core.letterbox import Letterbox
from vendsight.core.wire import to_xyxy
from vendsight.protos.v1.sample_pb2 import LABEL_KIND_PRODUCT, StoredSample
from vendsight.trainer.scenes.canvas import Piece, corners


@dataclass(frozen=True, eq=False)
class FieldPiece:
    piece: Piece
    centre_xy: Array  # where it was
    input_wh: Size  # on an input of this shape


def to_piece(stored: StoredSample, names: list[str], imgsz: int, stride: int) -> FieldPiece:
    sample, label = stored.sample, stored.label
    letterbox = Letterbox.fit((sample.frame_width, sample.frame_height), imgsz, stride)
    crop = letterbox.to_input(to_xyxy(sample.crop))
    width, height = (max(round(float(side)), 1) for side in crop[2:] - crop[:2])
    image = cv2.resize(decode_image(sample.jpeg, f"sample {stored.number}"), (width, height))

    def inside(frame_xyxy: Array) -> Array:
        return boxes.clip(letterbox.to_input(frame_xyxy) - np.tile(crop[:2], 2), (width, height))

    box = inside(to_xyxy(label.box if label.HasField("box") else sample.detection.box))
    # What the label does not speak for, and the detector took for something, is left out.
    alpha = np.full((height, width), 255, np.uint8)
    for neighbour in sample.neighbours:
        alpha[boxes.region(inside(to_xyxy(neighbour.box)))] = 0
    alpha[boxes.region(box)] = 255
    soft = cv2.blur(alpha, (5, 5), borderType=cv2.BORDER_CONSTANT)  # a hard seam would give the answer away
    is_product = label.kind == LABEL_KIND_PRODUCT
    if is_product:
        soft[boxes.region(box)] = 255
    piece = Piece(
        np.dstack([image, soft]),
        corners(box),
        names.index(label.name) if is_product else None,
        has_margin=is_product,
        rough=not label.HasField("box"),
    )
    return FieldPiece(piece, (crop[:2] + crop[2:]) / 2, letterbox.input_wh)
