"""Datasets that the benchmarks cut from a given one."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import yaml

from vendsight.core import boxes
from vendsight.core.images import write_jpeg
from vendsight.trainer.datasets.dataset import FRACTIONS, Example


def write_yolo(folder: Path, old_names: list[str], names: list[str], **splits: Sequence[Example]) -> Path:
    """From YOLO examples. Boxes of classes that `names` lacks are left out."""
    for split, examples in splits.items():
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
        for example in examples:
            if not (link := folder / "images" / split / example.path.name).exists():
                link.symlink_to(example.path.resolve())
            named = [(old_names[class_id], box) for class_id, box in zip(example.class_id, example.xyxy, strict=True)]
            rows = (boxes.yolo_row(names.index(name), box) for name, box in named if name in names)
            (folder / "labels" / split / f"{example.path.stem}.txt").write_text("".join(rows))
    (folder / "data.yaml").write_text(yaml.safe_dump({"names": names} | {split: f"images/{split}" for split in splits}))
    return folder / "data.yaml"


def tiled(examples: Sequence[Example], folder: Path, across: int) -> list[Example]:
    """Frames of `across` × `across` images each, at the size of one."""
    result = []
    for start in range(0, len(examples) - across**2 + 1, across**2):
        group = examples[start : start + across**2]
        images = [example.load().image for example in group]
        whole = np.vstack([np.hstack(images[row * across : (row + 1) * across]) for row in range(across)])
        write_jpeg(
            path := folder / f"{start:05}.jpg", cv2.resize(whole, images[0].shape[1::-1], interpolation=cv2.INTER_AREA)
        )
        xyxy = [
            (example.xyxy + np.tile(divmod(index, across)[::-1], 2)) / across for index, example in enumerate(group)
        ]
        result.append(
            Example(path, np.vstack(xyxy), np.concatenate([example.class_id for example in group]), FRACTIONS)
        )
    return result
