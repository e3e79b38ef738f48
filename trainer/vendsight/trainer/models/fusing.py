"""Rewriting blocks for inference. Each computes what it did before, with less work."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from vendsight.trainer.models.stock import modules


def fuse_blocks(root: nn.Module) -> None:
    blocks: list[Any] = list(root.modules())
    for block in blocks:
        if isinstance(block, modules.Conv) and isinstance(block.bn, nn.BatchNorm2d):
            block.conv, block.bn = fuse_conv_bn_eval(block.conv.eval(), block.bn.eval()), nn.Identity()
    for parent in blocks:
        for name, block in parent.named_children():
            if type(block).forward is modules.C2f.forward:
                setattr(parent, name, _Unsplit(block))


class _Unsplit(nn.Module):
    """A C2f or C3k2 whose two halves come from a convolution each: splitting one's output copies all of it."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.halves = nn.ModuleList(_half(block.cv1, which) for which in range(2))
        self.m, self.cv2 = block.m, block.cv2

    def forward(self, x: Tensor) -> Tensor:
        parts = [half(x) for half in self.halves]
        for unit in self.m:
            parts.append(unit(parts[-1]))
        return self.cv2(torch.cat(parts, 1))


def _half(whole: Any, which: int) -> nn.Module:
    half = copy.deepcopy(whole)
    half.conv.weight, half.conv.bias = (
        nn.Parameter(values.detach().chunk(2)[which].clone()) for values in (whole.conv.weight, whole.conv.bias)
    )
    return half
