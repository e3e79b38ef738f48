"""The detection loss: YOLO's three terms, with a choice of box loss and room for what is not known."""

import torch
from torch import Tensor
from torch.nn import functional

from vendsight.trainer.models.network import Network, Prediction
from vendsight.trainer.models.stock import tal
from vendsight.trainer.training.batches import Batch
from vendsight.trainer.training.iou import iou_loss

_BOX, _CLASS, _SIDES = 7.5, 0.5, 1.5


class DetectionLoss:
    def __init__(self, network: Network) -> None:
        self._kind = network.architecture.switches.loss
        self._assign = tal.TaskAlignedAssigner(10, len(network.names), alpha=0.5, beta=6.0, stride=network.strides)

    def __call__(self, prediction: Prediction, batch: Batch) -> Tensor:
        """The loss for one image, on average."""
        xyxy = prediction.xyxy()
        is_box = (batch.xyxy[..., 2:3] > 0).float()
        _, true_xyxy, targets, positive, owner = self._assign(
            prediction.logits.detach().sigmoid(),
            xyxy.detach(),
            prediction.anchors,
            batch.class_id[..., None],
            batch.xyxy,
            is_box,
        )
        x, y = prediction.anchors.long().unbind(1)
        known = positive | ~batch.ignore[:, y, x]
        errors = functional.binary_cross_entropy_with_logits(prediction.logits, targets, reduction="none")
        loss = _CLASS * (errors.sum(2) * known).sum()

        image, anchor = (positive & ~batch.rough.gather(1, owner)).nonzero(as_tuple=True)
        true_xyxy, centres = true_xyxy[image, anchor], prediction.anchors[anchor]
        reach = torch.cat([centres - true_xyxy[:, :2], true_xyxy[:, 2:] - centres], 1)
        sides = _side_loss(
            prediction.sides[image, anchor], reach, prediction.strides[anchor], max(batch.images.shape[1:3])
        )
        box = iou_loss(self._kind, xyxy[image, anchor], true_xyxy)
        loss = loss + ((_BOX * box + _SIDES * sides) * targets[image, anchor].sum(1)).sum()
        return loss / targets.sum().clamp(min=1)


def _side_loss(sides: Tensor, reach: Tensor, strides: Tensor, imgsz: int) -> Tensor:
    """Distribution focal loss, or L1 for heads that give each distance directly."""
    bins = sides.shape[2]
    if bins == 1:
        return (sides[..., 0] * strides - reach).abs().mean(1) / imgsz
    wanted = (reach / strides).clamp(0, bins - 1.01)
    nearness = (1 - (torch.arange(bins, device=sides.device) - wanted[..., None]).abs()).clamp(min=0)
    return -(sides.log_softmax(2) * nearness).sum(2).mean(1)
