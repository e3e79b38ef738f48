"""What every dataset format is read into."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.errors import InputError
from vendsight.core.images import read_image, size_of
from vendsight.trainer.datasets.paths import split_named
from vendsight.trainer.scenes.scene import Scene

log = logging.getLogger(__name__)

FRACTIONS = (1.0, 1.0)  # the declared size of labels that are fractions of the image
OVERHANG = 0.1  # a box may pass the image's edge by this share of its size, and is clipped
_PROBLEMS_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Example:
    """An image file and its boxes."""

    path: Path
    xyxy: Array
    class_id: Array
    declared_wh: tuple[float, float] | None  # the size that the boxes were drawn on; None if it is the file's

    def load(self) -> Scene:
        image = read_image(self.path)
        size = size_of(image)
        drawn_on = self.declared_wh or size
        if drawn_on != FRACTIONS and abs(drawn_on[0] * size[1] / (drawn_on[1] * size[0]) - 1) > 0.02:
            raise InputError(
                f"{self.path}: its labels are for {drawn_on[0]:g}×{drawn_on[1]:g} pixels, but upright it is "
                f"{size[0]}×{size[1]}; it was cropped or turned (perhaps by its EXIF tag) after it was labelled"
            )
        xyxy = boxes.scale(self.xyxy, drawn_on, size)
        if (xyxy[:, 2:] > np.multiply(size, 1 + OVERHANG)).any():
            raise InputError(f"{self.path}: a box lies outside the image's {size[0]}×{size[1]} pixels")
        return Scene(image, boxes.clip(xyxy, size), self.class_id)


@dataclass(frozen=True)
class Problem:
    where: str  # a file, with a line or an entry
    message: str
    fatal: bool = True

    def __str__(self) -> str:
        return f"{self.where}: {self.message}"


@dataclass(frozen=True)
class Dataset:
    source: Path
    names: list[str]
    splits: dict[str, list[Example]]
    problems: list[Problem] = field(default_factory=list)

    def checked(self) -> "Dataset":
        """Refuse a dataset with labels that cannot be read, and warn of those that were left out."""
        fatal = [problem for problem in self.problems if problem.fatal]
        listed = fatal or self.problems
        lines = [str(problem) for problem in listed[:_PROBLEMS_SHOWN]]
        if len(listed) > _PROBLEMS_SHOWN:
            lines.append(f"and {len(listed) - _PROBLEMS_SHOWN} more, which `vendsight data check` lists")
        if fatal:
            raise InputError("\n".join(lines))
        for line in lines:
            log.warning("%s", line)
        return self

    def split(self, name: str) -> list[Example]:
        if not self.splits.get(name):
            raise InputError(f"{self.source} has no images in a {name!r} split; it has: {', '.join(self.splits)}")
        return self.splits[name]

    def for_scoring(self, split: str | None = None) -> list[Example]:
        """The named split; else `val`, or everything if the dataset is not split."""
        if split:
            return self.split(split_named(split) or split)
        return next(iter(self.splits.values())) if len(self.splits) == 1 else self.split("val")

    def train_and_val(self) -> tuple[list[Example], list[Example]]:
        """Both splits. A missing `val` is made of blocks of files, since neighbours in time look alike."""
        train = self.split("train")
        if self.splits.get("val"):
            return train, self.splits["val"]
        if len(train) < 5:
            raise InputError(f"{self.source} has no 'val' split, and {len(train)} images are too few to make one")
        log.warning("%s has no 'val' split, so every fifth block of its images is held out.", self.source)
        block = max(len(train) // 50, 1)
        held = [index // block % 5 == 4 for index in range(len(train))]
        return [e for e, h in zip(train, held, strict=True) if not h], [
            e for e, h in zip(train, held, strict=True) if h
        ]

    def matched_to(self, names: Sequence[str]) -> "Dataset":
        """The same boxes under the class ids of `names`. Classes that `names` lacks get ids after its own."""
        if not set(names) & set(self.names):
            raise InputError(
                f"{self.source} shares no class name with the model: it has {self.names[:3]}, the model {names[:3]}"
            )
        ids = {name: index for index, name in enumerate(dict.fromkeys([*names, *self.names]))}
        table = np.array([ids[name] for name in self.names], np.int64)
        splits = {
            split: [replace(example, class_id=table[example.class_id]) for example in examples]
            for split, examples in self.splits.items()
        }
        return replace(self, names=list(ids), splits=splits)
