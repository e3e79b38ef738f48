"""Labelled samples as pieces that know their place in the detector's input."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Size
from vendsight.core.images import decode_image
from vendsight.core.letterbox import GREY, Letterbox
from vendsight.core.wire import to_xyxy
from vendsight.protos.v1.sample_pb2 import LABEL_KIND_PRODUCT, StoredSample
from vendsight.trainer.scenes.canvas import Piece, corners
from vendsight.trainer.scenes.scene import Scene


@dataclass(frozen=True, eq=False)
class FieldPiece:
    piece: Piece
    centre_xy: Array  # where it was
    input_wh: Size  # on an input of this shape
    stored: StoredSample

    @property
    def site(self) -> tuple[str, Size]:
        """Pieces of one site fit together."""
        return self.stored.device_id, self.input_wh


@dataclass
class Side:
    """The samples to train on, or those held out."""

    pieces: list[FieldPiece] = field(default_factory=list)
    frames: list[Scene] = field(default_factory=list)  # audit frames, letterboxed

    def __len__(self) -> int:
        return len(self.pieces) + len(self.frames)


def to_sides(samples: list[StoredSample], names: list[str], imgsz: int, stride: int) -> tuple[Side, Side]:
    sides = Side(), Side()
    for stored in samples:
        if stored.sample.whole_frame:
            others = [
                item for item in samples if item.held_out != stored.held_out and item.device_id == stored.device_id
            ]
            sides[stored.held_out].frames.append(_to_scene(stored, others, names, imgsz, stride))
        elif not stored.label.name or stored.label.name in names:
            sides[stored.held_out].pieces.append(to_piece(stored, names, imgsz, stride))
    return sides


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
    class_id = names.index(label.name) if is_product else None
    piece = Piece(np.dstack([image, soft]), corners(box), class_id, is_product, rough=not label.HasField("box"))
    return FieldPiece(piece, (crop[:2] + crop[2:]) / 2, letterbox.input_wh, stored)


def _to_scene(stored: StoredSample, others: list[StoredSample], names: list[str], imgsz: int, stride: int) -> Scene:
    """An audit frame. A product that is also a sample on the other side is painted out, as is an unknown one."""
    sample = stored.sample
    letterbox = Letterbox.fit((sample.frame_width, sample.frame_height), imgsz, stride)
    image, kept = letterbox.apply(decode_image(sample.jpeg, f"sample {stored.number}")), []
    for product in stored.label.products:
        twins = [to_xyxy(item.sample.detection.box) for item in others if item.label.name == product.name]
        overlap = boxes.iou(to_xyxy(product.box)[None], np.array(twins).reshape(-1, 4)).max(initial=0)
        if product.name in names and overlap < 0.7:
            kept.append(product)
        else:
            image[boxes.region(letterbox.to_input(to_xyxy(product.box)))] = GREY
    xyxy = letterbox.to_input(np.array([to_xyxy(product.box) for product in kept]).reshape(-1, 4))
    return Scene(image, xyxy, np.array([names.index(product.name) for product in kept], np.int64))
