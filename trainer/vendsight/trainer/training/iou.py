"""Box losses of the IoU family."""

import math

import torch
from torch import Tensor

_TINY = 1e-7


def iou_loss(kind: str, predicted_xyxy: Tensor, true_xyxy: Tensor) -> Tensor:
    """(N,) losses for N pairs: `giou`, `diou`, `ciou`, or YOLOv11-retail's `xiou` (equations 10 to 12)."""
    (low, high), (true_low, true_high) = predicted_xyxy.chunk(2, 1), true_xyxy.chunk(2, 1)
    size, true_size = (high - low).clamp(min=_TINY), (true_high - true_low).clamp(min=_TINY)
    shared = (high.minimum(true_high) - low.maximum(true_low)).clamp(min=0).prod(1)
    union = size.prod(1) + true_size.prod(1) - shared + _TINY
    miss = 1 - shared / union
    around = high.maximum(true_high) - low.minimum(true_low)
    if kind == "giou":
        return miss + 1 - union / (around.prod(1) + _TINY)
    distance = ((low + high - true_low - true_high) / 2).square().sum(1) / (around.square().sum(1) + _TINY)
    if kind == "diou":
        return miss + distance
    aspect, true_aspect = size[:, 0] / size[:, 1], true_size[:, 0] / true_size[:, 1]
    if kind == "ciou":
        shape = (2 / math.pi * (true_aspect.atan() - aspect.atan())).square()
    else:
        shape = (true_aspect.sigmoid() - aspect.sigmoid()).square()
    with torch.no_grad():
        weight = shape / (miss + shape + _TINY)
    return miss + distance + weight * shape
