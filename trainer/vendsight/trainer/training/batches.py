"""Scenes as tensors. A batch depends on its number alone, so workers, ranks and resumed runs all agree."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from vendsight.core.arrays import Array, Size
from vendsight.trainer.scenes.augment import Augmenter
from vendsight.trainer.scenes.scene import Scene
from vendsight.trainer.training.recipes import Recipe


class Batch(NamedTuple):
    images: Tensor  # (batch, height, width, 3) uint8
    ignore: Tensor  # (batch, height, width) bool
    xyxy: Tensor  # (batch, most boxes, 4), padded with zeros
    class_id: Tensor  # (batch, most boxes)
    rough: Tensor  # (batch, most boxes) bool

    @classmethod
    def of(cls, scenes: Sequence[Scene]) -> "Batch":
        images = np.stack([scene.image for scene in scenes])
        shape = len(scenes), max(1, *(len(scene.xyxy) for scene in scenes))
        ignore, rough = np.zeros(images.shape[:3], bool), np.zeros(shape, bool)
        xyxy, class_id = np.zeros((*shape, 4), np.float32), np.zeros(shape, np.int64)
        for row, scene in enumerate(scenes):
            count = len(scene.xyxy)
            xyxy[row, :count], class_id[row, :count] = scene.xyxy, scene.class_id
            if scene.ignore is not None:
                ignore[row] = scene.ignore
            if scene.rough is not None:
                rough[row, :count] = scene.rough
        return cls(*map(torch.from_numpy, (images, ignore, xyxy, class_id, rough)))


class Batches(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, number: int) -> Batch: ...


def covering(sizes: Sequence[Size]) -> Size:
    return max(size[0] for size in sizes), max(size[1] for size in sizes)


class Epochs:
    """Passes over a library. Batches take the camera's shape, so that no time goes on padding."""

    def __init__(self, augmenter: Augmenter, recipe: Recipe, seed: int) -> None:
        self._augmenter, self._recipe, self._seed = augmenter, recipe, seed
        self._sizes = tuple(augmenter.library.input_sizes[index] for index, _ in augmenter.entries)
        self._per_epoch = -(-len(self._sizes) // recipe.batch)
        self._aspects = np.array([width / height for width, height in self._sizes])
        self._plans: dict[int, Array] = {}

    def __len__(self) -> int:
        return self._per_epoch * self._recipe.epochs

    def __getitem__(self, number: int) -> Batch:
        epoch, step = divmod(number, self._per_epoch)
        entries = self._plan(epoch)[step]
        size = covering([self._sizes[entry] for entry in entries])
        plain = epoch >= self._recipe.epochs - self._recipe.plain_epochs
        rng = np.random.default_rng([self._seed, epoch, step])
        return Batch.of([self._augmenter.scene(rng, entry, size, plain) for entry in entries])

    def _plan(self, epoch: int) -> Array:
        """(batches, batch) entries: shuffled, then like shapes together, the last batch filled from the first."""
        if epoch not in self._plans:
            rng = np.random.default_rng([self._seed, epoch])
            order = np.resize(rng.permutation(len(self._sizes)), self._per_epoch * self._recipe.batch)
            order = order[np.argsort(self._aspects[order], kind="stable")]
            self._plans = {epoch: rng.permutation(order.reshape(self._per_epoch, -1))}
        return self._plans[epoch]
