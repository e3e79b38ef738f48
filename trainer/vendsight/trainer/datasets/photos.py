"""Photographs of one new product: boxed by a YOLO or VOC file, or showing it alone."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vendsight.core.arrays import Array
from vendsight.core.errors import InputError
from vendsight.core.foreground import find_product
from vendsight.core.images import is_image, read_image
from vendsight.trainer.datasets import voc, yolo
from vendsight.trainer.datasets.collector import Collector, Row
from vendsight.trainer.datasets.dataset import FRACTIONS, Example
from vendsight.trainer.datasets.paths import folded, walk

log = logging.getLogger(__name__)

_YOLO_IDS = [str(number) for number in range(10_000)]


def read_photos(paths: Sequence[Path], name: str, label: str | None = None) -> list[Example]:
    """`label` is the product's class id or name in the label files, for when they hold other classes too."""
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"{missing[0]} does not exist")
    images = list(dict.fromkeys(file for path in paths for file in (walk(path) if path.is_dir() else [path])))
    images = [
        file for file in images if is_image(file) or (file in paths and file.suffix.lower() not in (".txt", ".xml"))
    ]
    if not images:
        raise InputError(f"{paths[0]} holds no images")
    collector = Collector(paths[0])
    labelled = {image: found for image in images if (found := _labels_of(image, collector))}
    classes = {row.name for rows, _ in labelled.values() for row in rows}
    wanted = label or (name if name in classes or len(classes) != 1 else next(iter(classes)))
    if classes and wanted not in classes:
        listed = ", ".join(sorted(classes)[:20])
        raise InputError(f"the label files hold the classes {listed}; say which is the product with --label")
    collector.declare([wanted], paths[0])
    for image in images:
        rows, size = labelled.get(image) or ([Row(str(image), wanted, _box_of(image).tolist())], FRACTIONS)
        if not (own := [row for row in rows if row.name == wanted]):
            collector.error(image, f"its label file has no box of class {wanted}")
        collector.add("train", image, own, size)
    return collector.finish().checked().splits["train"]


def _labels_of(image: Path, collector: Collector) -> tuple[list[Row], tuple[float, float] | None] | None:
    if (xml := image.with_suffix(".xml")).exists():
        root = voc.parse(xml)
        return voc.read_rows(root, xml, collector), voc.read_size(root)
    text = yolo.label_files(image.parent).get(folded(image.stem))
    return (list(yolo.read_rows(text, _YOLO_IDS, collector)), FRACTIONS) if text else None


def _box_of(path: Path) -> Array:
    box = find_product(read_image(path))
    if box is None:
        log.info("%s has no plain background, so it is taken as cropped to the product.", path)
    return np.array([0.0, 0, 1, 1]) if box is None else box
