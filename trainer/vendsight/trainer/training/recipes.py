"""Named ways to train."""

from dataclasses import dataclass, replace
from typing import Literal

from vendsight.core.errors import InputError
from vendsight.trainer.scenes.augment import Augmentation


@dataclass(frozen=True)
class Recipe:
    optimizer: Literal["muon", "adamw", "adam", "sgd"]
    rate: float
    epochs: int
    augmentation: Augmentation
    batch: int = 16
    pretrained_rate: float | None = None  # in place of `rate`, which would wipe out what was learnt before
    least_scenes: int = 0  # a small dataset gets more epochs, since composed scenes do not repeat
    accumulate: int = 1  # batches to each update
    weight_decay: float = 5e-4
    warm_up: float = 0.05  # share of the run
    cosine: bool = False  # otherwise the rate falls in a line
    layers: Literal["all", "head"] = "all"  # the head is every layer after the backbone
    frozen_norms: bool = False  # keep batch-norm statistics, which a short run on few pictures would spoil
    from_scratch: bool = False  # otherwise what a pretrained backbone need not learn again is held still
    plain_epochs: int = 0  # the last epochs, without mosaic or mixup
    favours_weak: bool = True


_COMPOSED = Augmentation(compose=0.85, crowded=True, scale=0.3, turns=True, relight=1)
_STOCK_HSV = (0.015, 0.7, 0.4)

BASE = {
    "default": Recipe(
        "muon", 4e-3, 100, _COMPOSED, batch=8, pretrained_rate=1.5e-3, least_scenes=32_000, weight_decay=0.05
    ),
    # WCA-Det, section 4.1. Its copy-paste and RandAugment do nothing on box-only data.
    "paper-base": Recipe(
        "sgd",
        0.01,
        200,
        Augmentation(mosaic=1, mixup=0.15, scale=0.5, hsv=_STOCK_HSV),
        batch=8,
        accumulate=8,
        warm_up=0.015,
        cosine=True,
        plain_epochs=15,
    ),
    "retail": Recipe(
        "adam",
        1e-3,
        300,
        Augmentation(mosaic=1, scale=0.5, hsv=_STOCK_HSV),
        accumulate=4,
        warm_up=0.01,
        plain_epochs=10,
    ),
}

WEAK_STAGE = {
    "default": Recipe("muon", 5e-4, 5, _COMPOSED, weight_decay=0, layers="head", frozen_norms=True),
    "paper": Recipe(
        "sgd", 5e-6, 5, Augmentation(scale=0.5, hsv=_STOCK_HSV), batch=8, accumulate=8, layers="head", frozen_norms=True
    ),
}
# The default stage for as many steps, with no class favoured: what the extra training alone is worth.
WEAK_STAGE["control"] = replace(WEAK_STAGE["default"], favours_weak=False)

# Rounds are counted in steps, not epochs.
_IN_USE = Augmentation(scale=0.2, turns=True, relight=0.5, handled=0.2)
HEAD_ROUND = Recipe("muon", 3e-3, 1, _IN_USE, weight_decay=0, layers="head", frozen_norms=True)
DEEP_ROUND = replace(HEAD_ROUND, rate=2e-3, layers="all", frozen_norms=False)


def pick(recipes: dict[str, Recipe], name: str) -> Recipe:
    if name not in recipes:
        raise InputError(f"unknown recipe {name!r}; take one of {', '.join(recipes)}")
    return recipes[name]
