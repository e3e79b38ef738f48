"""Gathers rows into a dataset, holding every format to the same rules."""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vendsight.core.errors import InputError
from vendsight.trainer.datasets.dataset import FRACTIONS, OVERHANG, Dataset, Example, Problem


@dataclass(frozen=True)
class Row:
    where: str
    name: str
    xyxy: Sequence[float]


def clean_name(name: object) -> str:
    return unicodedata.normalize("NFC", "" if name is None else str(name)).strip()


class Collector:
    def __init__(self, source: Path) -> None:
        self._source = source
        self._ids: dict[str, int] = {}
        self._splits: dict[str, list[Example]] = {}
        self._problems: list[Problem] = []

    def declare(self, names: Iterable[str], where: object) -> None:
        """Give ids to one file's class names, in order."""
        seen = set()
        for name in names:
            if not name or name in seen:
                raise InputError(
                    f"{where}: " + (f"the class {name!r} is listed twice" if name else "a class has no name")
                )
            seen.add(name)
            self._ids.setdefault(name, len(self._ids))

    def error(self, where: object, message: str) -> None:
        self._problems.append(Problem(str(where), message))

    def warn(self, where: object, message: str) -> None:
        self._problems.append(Problem(str(where), message, fatal=False))

    def add(self, split: str, image: Path, rows: Iterable[Row], declared_wh: tuple[float, float] | None) -> None:
        kept: dict[tuple[float, ...], None] = {}
        for row in rows:
            if not self._is_usable(row, declared_wh):
                continue
            key = (self._ids[row.name], *row.xyxy)
            if key in kept:
                self.warn(row.where, "the same box twice; counted once")
            kept[key] = None
        table = np.array(list(kept), np.float32).reshape(-1, 5)
        example = Example(image, table[:, 1:], table[:, 0].astype(np.int64), declared_wh)
        self._splits.setdefault(split, []).append(example)

    def _is_usable(self, row: Row, declared_wh: tuple[float, float] | None) -> bool:
        x1, y1, x2, y2 = row.xyxy
        width, height = declared_wh or (math.inf, math.inf)
        if not math.isfinite(x1 + y1 + x2 + y2):
            self.error(row.where, "a coordinate is not a finite number")
        elif x2 < x1 or y2 < y1:
            self.error(row.where, "the box has a negative width or height")
        elif max(-x1 / width, -y1 / height, x2 / width - 1, y2 / height - 1) > OVERHANG:
            hint = "; YOLO coordinates are fractions from 0 to 1" if declared_wh == FRACTIONS else ""
            self.error(row.where, f"the box lies outside the image{hint}")
        elif min(x2, width) <= max(x1, 0) or min(y2, height) <= max(y1, 0):
            self.warn(row.where, "the box has no area on the image; left out")
        else:
            return True
        return False

    def finish(self) -> Dataset:
        if not self._splits and not self._problems:
            raise InputError(f"{self._source}: no images found")
        if not any(len(example.xyxy) for examples in self._splits.values() for example in examples):
            self.error(self._source, "no labelled box found")
        order = sorted(self._splits, key=["train", "val", "test"].index)
        splits = {name: sorted(self._splits[name], key=lambda example: str(example.path)) for name in order}
        return Dataset(self._source, list(self._ids), splits, self._problems)
