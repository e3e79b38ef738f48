"""The base dataset and the operator's product photographs, as a job uses them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from vendsight.core import boxes
from vendsight.core.bundle import Bundle
from vendsight.core.images import decode_image, size_of
from vendsight.core.progress import Progress
from vendsight.core.wire import to_xyxy
from vendsight.protos.v1.blob_pb2 import BaseDataset
from vendsight.protos.v1.sample_pb2 import StoredSample
from vendsight.protos.v1.trainer_pb2 import Basis
from vendsight.trainer.datasets.base import examples_in
from vendsight.trainer.recognition.views import View, most_varied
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
            if photo.class_name in self.names:
                seen[photo.class_name] += 1
                scene = examples_in(self._workspace.images, [photo.image])[0].load()
                scene = replace(scene, class_id=np.full(len(scene.xyxy), self.names.index(photo.class_name)))
                sides[seen[photo.class_name] % _HELD_OUT_EVERY == 3].extend(self._cut(scene))
        return sides

    def views_of(self, names: Sequence[str], samples: Sequence[StoredSample]) -> list[View]:
        """For the gallery: these products in the operator's photographs, and in crops that a person has named."""
        views = defaultdict[str, list[View]](list)
        for photo in self._basis.photos:
            if photo.class_name in names:
                scene = examples_in(self._workspace.images, [photo.image])[0].load()
                views[photo.class_name] += [View.of(scene, row, photo.class_name) for row in range(len(scene.xyxy))]
        for stored in samples:
            if stored.label.name in names and not stored.label.model_labelled:
                views[stored.label.name].append(View.of(_as_scene(stored), 0, stored.label.name))
        return [view for own in views.values() if own for view in most_varied(own)]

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


def _as_scene(stored: StoredSample) -> Scene:
    sample = stored.sample
    image, crop = decode_image(sample.jpeg, f"sample {stored.number}"), to_xyxy(sample.crop)
    xyxy = to_xyxy(stored.label.box if stored.label.HasField("box") else sample.detection.box) - np.tile(crop[:2], 2)
    xyxy = boxes.scale(xyxy, (crop[2] - crop[0], crop[3] - crop[1]), size_of(image))
    return Scene(image, boxes.clip(xyxy, size_of(image))[None], np.zeros(1, np.int64))
