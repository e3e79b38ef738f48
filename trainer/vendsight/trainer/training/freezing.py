"""Holding parts of a network still for the length of a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn import functional

from vendsight.trainer.models import mobile
from vendsight.trainer.models.network import Network
from vendsight.trainer.models.stock import modules
from vendsight.trainer.training.recipes import Recipe


@contextmanager
def frozen_for(network: Network, recipe: Recipe) -> Iterator[None]:
    """Put the network in training mode, less what the recipe keeps as it is."""
    network.train()
    still: list[nn.Module] = network.backbone() if recipe.layers == "head" else []
    if network.architecture.backbone == "mobilenetv4" and not recipe.from_scratch:
        still += mobile.general_parts(network.model)
    for layer in still:
        layer.requires_grad_(False).eval()
    if recipe.frozen_norms:
        network.eval()
    folded: list[Any] = [block for block in network.modules() if isinstance(block, modules.Conv) and not block.training]
    for block in folded:
        block.forward = partial(_folded_forward, block)
    try:
        yield
    finally:
        for block in folded:
            del block.forward
        network.requires_grad_(True).eval()


def _folded_forward(block: Any, x: Tensor) -> Tensor:
    """With fixed statistics a batch norm can scale the filters, which are far smaller than the feature maps."""
    conv, norm = block.conv, block.bn
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    weight, bias = conv.weight * scale[:, None, None, None], norm.bias - norm.running_mean * scale
    return block.act(functional.conv2d(x, weight, bias, conv.stride, conv.padding, conv.dilation, conv.groups))
