"""The base dataset and the operator's product photographs, as a job uses them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np

from vendsight.core import boxes
from vendsight.core.bundle import Bundle
from vendsight.core.progress import Progress
from vendsight.core.recognition.crop import Crop
from vendsight.protos.v1.blob_pb2 import BaseDataset
from vendsight.protos.v1.trainer_pb2 import Basis
from vendsight.trainer.datasets.base import examples_in
from vendsight.trainer.recognition.pictures import shows_something
from vendsight.trainer.rounds.workspace import Workspace
from vendsight.trainer.scenes.canvas import Piece
from vendsight.trainer.scenes.cutout import cut_out
from vendsight.trainer.scenes.library import Library
from vendsight.trainer.scenes.scene import Scene

_VALIDATION_IMAGES = 200  # to cut products from
_HELD_OUT_EVERY = 5
_SIZES_TRIED = (10, 30, 50, 70, 90)  # percentiles of the base products' sizes


class Material:
    def __init__(self, workspace: Workspace, basis: Basis, progress: Progress) -> None:
        self._workspace, self._basis, self._progress = workspace, basis, progress
        dataset = workspace.read("dataset", BaseDataset)
        self.incumbent = Bundle.open(workspace.file("incumbent"))
        self.names = list(basis.class_names)
        self.left_out: Collection[str] = ()  # products whose photographs are of no use
        self.validation = examples_in(workspace.images, list(dataset.val))
        self._training = examples_in(workspace.images, list(dataset.train))
        self._scale = self.incumbent.manifest.imgsz, self.incumbent.manifest.stride

    def library(self, held_out_photos: bool = False) -> Library:
        library = Library(self._training, *self._scale, self._progress)
        library.add_cutouts(self.photos[0] + self.photos[1] * held_out_photos)
        return library

    def validation_library(self) -> Library:
        labelled = [example for example in self.validation if len(example.class_id)]
        return Library(labelled[:: len(labelled) // _VALIDATION_IMAGES + 1], *self._scale)

    @cached_property
    def photos(self) -> tuple[list[Piece], list[Piece]]:
        """Products cut from their photographs: those to train on, and those held out."""
        sides: tuple[list[Piece], list[Piece]] = [], []
        seen: Counter[str] = Counter()
        for photo in self._basis.photos:
            if photo.class_name not in self.names or photo.class_name in self.left_out:
                continue
            scene = examples_in(self._workspace.images, [photo.image])[0].load()
            if shows_something(Crop.cut(scene.image, scene.xyxy[0], np.ones((1, 1), np.uint8))):
                seen[photo.class_name] += 1
                scene = replace(scene, class_id=np.full(len(scene.xyxy), self.names.index(photo.class_name)))
                sides[seen[photo.class_name] % _HELD_OUT_EVERY == 3].extend(self._cut(scene))
        return sides

    def _cut(self, photo: Scene) -> list[Piece]:
        """A frame from the base's own camera keeps its scale. Any other says nothing of size, so several are taught."""
        frames, sides = self._base_scale
        if photo.size in frames and boxes.area(photo.xyxy).max() < 0.5 * np.prod(photo.size):
            return [cut_out(photo.shrunk(self._scale[0]), row) for row in range(len(photo.xyxy))]
        return [
            cut_out(photo.shrunk(max(round(max(photo.size) * side / np.sqrt(area)), 8)), row)
            for row, area in enumerate(boxes.area(photo.xyxy))
            for side in np.percentile(sides, _SIZES_TRIED)
        ]

    @cached_property
    def _base_scale(self) -> tuple[set[tuple[int, int]], list[float]]:
        """The sizes of base frames, and of their products at the detector's scale."""
        labelled = [example for example in self._training if len(example.class_id)]
        frames, sides = set(), []
        for example in labelled[:: len(labelled) // 40 + 1]:
            frames.add((scene := example.load()).size)
            sides += np.sqrt(boxes.area(scene.shrunk(self._scale[0]).xyxy)).tolist()
        return frames, sides
