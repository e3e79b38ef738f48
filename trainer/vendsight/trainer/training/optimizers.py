"""Optimizers for a recipe, and its learning-rate schedule."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from vendsight.trainer.training.recipes import Recipe

_FINAL_RATE = 0.01  # of the peak


class Muon(Optimizer):
    """Momentum, orthogonalised for each filter bank (Jordan et al.). It needs far fewer pictures than AdamW.

    torch's own takes only matrices and always works in bfloat16, which many CPUs emulate slowly.
    """

    def __init__(self, parameters: Iterable[Tensor], rate: float, weight_decay: float, precision: torch.dtype) -> None:
        super().__init__(parameters, {"lr": rate, "weight_decay": weight_decay})
        self._precision = torch.float32 if precision == torch.float16 else precision  # float16 would underflow

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        by_shape = defaultdict(list)
        for weight in group["params"]:
            by_shape[weight.shape].append(weight)
        for weights in by_shape.values():
            directions = []
            for weight in weights:
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                ahead = weight.grad.lerp(state["momentum"].lerp_(weight.grad, 0.1), 0.9)
                directions.append(ahead.permute(0, 2, 3, 1).flatten(1))
            updates = _orthogonalise(torch.stack(directions).to(self._precision)).float()
            step = group["lr"] * 0.2 * math.sqrt(max(updates.shape[1:]))  # the size of an AdamW step
            for weight, update in zip(weights, updates, strict=True):
                filters = weight.permute(0, 2, 3, 1)
                filters.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape_as(filters), alpha=step)


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Newton-Schulz steps that bring each matrix's singular values near 1."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(4):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


def build_optimizers(network: nn.Module, recipe: Recipe, precision: torch.dtype) -> list[Optimizer]:
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    banks = []
    if recipe.optimizer == "muon":
        # Layers that feed a batch norm; the output layers, whose scale matters, stay with AdamW.
        convolutions = [m for m in network.modules() if isinstance(m, nn.Conv2d) and m.bias is None and m.groups == 1]
        banks = [m.weight for m in convolutions if m.weight.requires_grad and m.in_channels > 3]
    taken = set(map(id, banks))
    groups = [
        {"params": [p for p in trained if id(p) not in taken and p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if recipe.optimizer == "sgd":
        return [SGD(groups, recipe.rate, momentum=0.937, nesterov=True, foreach=True)]
    adam = (Adam if recipe.optimizer == "adam" else AdamW)(groups, recipe.rate, betas=(0.9, 0.99), fused=True)
    return [adam, Muon(banks, recipe.rate, recipe.weight_decay, precision)] if banks else [adam]


def rate_at(recipe: Recipe, step: int, steps: int) -> float:
    done = step / steps
    fall = (1 + math.cos(math.pi * done)) / 2 if recipe.cosine else 1 - done
    return recipe.rate * min((step + 1) / (recipe.warm_up * steps + 1), 1) * (_FINAL_RATE + (1 - _FINAL_RATE) * fall)
