"""What `train` was asked for, and the choices that it makes where it was not."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vendsight.core import boxes
from vendsight.core.bundle import MANIFEST
from vendsight.core.files import sha256_file
from vendsight.trainer.datasets.dataset import Dataset, Example
from vendsight.trainer.training import recipes

_SMALL_PRODUCT = 28  # pixels at the detector's scale, for the side of all but the smallest twentieth
_SIZES = 320, 1280
_IMAGES_MEASURED = 50


@dataclass(frozen=True)
class Plan:
    arch: str | None = None  # that of `weights` if they are given, else the default
    weights: Path | None = None  # a checkpoint or a bundle
    from_scratch: bool = False
    imgsz: int | None = None  # by the products' size
    recipe: str = "default"
    weak_recipe: str = "default"  # or "none"
    epochs: int | None = None
    batch: int | None = None  # for each rank
    seed: int = 0
    recogniser: bool = True

    def base_recipe(self, images: int) -> recipes.Recipe:
        recipe = recipes.pick(recipes.BASE, self.recipe)
        epochs = max(recipe.epochs, recipe.least_scenes // images) if self.epochs is None else self.epochs
        plain = round(recipe.plain_epochs * epochs / recipe.epochs)
        batch, rate = (
            self.batch or recipe.batch,
            recipe.rate if self.from_scratch else recipe.pretrained_rate or recipe.rate,
        )
        return replace(
            recipe, rate=rate, epochs=epochs, plain_epochs=plain, batch=batch, from_scratch=self.from_scratch
        )

    def weak_stage(self) -> recipes.Recipe | None:
        if self.weak_recipe == "none":
            return None
        recipe = recipes.pick(recipes.WEAK_STAGE, self.weak_recipe)
        return replace(recipe, batch=self.batch or recipe.batch)

    def input_size(self, examples: Sequence[Example]) -> int:
        """Unless one was given: the smallest at which the small products can still be read."""
        if self.imgsz is not None:
            return self.imgsz
        labelled = [example for example in examples if len(example.class_id)]
        scenes = (example.load() for example in labelled[:: len(labelled) // _IMAGES_MEASURED + 1])
        sides = np.concatenate([np.sqrt(boxes.area(scene.xyxy)) / max(scene.size) for scene in scenes])
        return int(np.clip(64 * math.ceil(_SMALL_PRODUCT / max(np.percentile(sides, 5), 1e-3) / 64), *_SIZES))

    def fingerprint(self, dataset: Dataset) -> str:
        """Changes with anything that would make a saved run the wrong one to go on from."""
        digest = hashlib.sha256(repr((replace(self, weights=None), self.base_recipe(1), dataset.names)).encode())
        if self.weights and self.weights.exists():
            digest.update(sha256_file(self.weights / MANIFEST if self.weights.is_dir() else self.weights).encode())
        for example in (example for examples in dataset.splits.values() for example in examples):
            digest.update(repr((example.path.name, example.path.stat().st_size)).encode())
            digest.update(example.xyxy.tobytes() + example.class_id.tobytes())
        return digest.hexdigest()[:12]
