"""Datasets that the benchmarks cut from a given one. Images are linked, not copied."""

from collections.abc import Sequence
from pathlib import Path

import yaml

from vendsight.core import boxes
from vendsight.trainer.datasets.dataset import Example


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
