"""Boxes as the protocol carries them."""

import numpy as np

from vendsight.core.arrays import Array
from vendsight.protos.v1.sample_pb2 import Box


def to_box(xyxy: Array | list[float]) -> Box:
    x1, y1, x2, y2 = map(float, xyxy)
    return Box(x1=x1, y1=y1, x2=x2, y2=y2)


def to_xyxy(box: Box) -> Array:
    return np.array([box.x1, box.y1, box.x2, box.y2], np.float32)
