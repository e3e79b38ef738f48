"""COCO datasets: one JSON file for each split."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from vendsight.core.errors import InputError
from vendsight.trainer.datasets.collector import Collector, Row, clean_name
from vendsight.trainer.datasets.dataset import Dataset
from vendsight.trainer.datasets.paths import FileIndex, read_text, split_of

_KEYS = ("images", "annotations", "categories")


def parse(path: Path) -> dict[str, Any] | None:
    """The file's contents, or None if it is some other JSON."""
    try:
        fields = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not JSON ({error})") from None
    return fields if isinstance(fields, dict) and all(isinstance(fields.get(key), list) for key in _KEYS) else None


def read_coco(source: Path, root: Path, documents: dict[Path, dict[str, Any]], images: FileIndex) -> Dataset:
    collector = Collector(source)
    for path, fields in documents.items():
        try:
            _read_split(collector, path, fields, split_of(path.relative_to(root).parts), images)
        except KeyError as error:
            raise InputError(f"{path}: an image, annotation or category has no {error} key") from None
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{path}: not laid out as COCO is ({error})") from None
    return collector.finish()


def _read_split(collector: Collector, path: Path, fields: dict[str, Any], split: str, images: FileIndex) -> None:
    names = _categories(fields)
    collector.declare(names.values(), path)
    entries = {str(entry["id"]): entry for entry in fields["images"]}
    if len(entries) != len(fields["images"]):
        raise InputError(f"{path}: two images share an id")
    rows = defaultdict(list)
    for index, annotation in enumerate(fields["annotations"]):
        where = f"{path}: annotation {annotation.get('id', index)}"
        image_id, category_id = str(annotation["image_id"]), str(annotation["category_id"])
        if image_id not in entries:
            collector.error(where, f"no image has the id {image_id}")
        elif category_id not in names:
            collector.error(where, f"no category has the id {category_id}")
        elif annotation.get("iscrowd") in (1, "1") and not annotation.get("attributes"):  # CVAT marks masks so
            collector.warn(where, "a crowd region, not one product; left out")
        elif (xyxy := _box(annotation)) is None:
            collector.error(where, "expected a `bbox` of 4 numbers, or a polygon")
        else:
            rows[image_id].append(Row(where, names[category_id], xyxy))
    for image_id, entry in entries.items():
        size = float(entry.get("width") or 0), float(entry.get("height") or 0)
        try:
            image = images.find(entry["file_name"], path, split)
            collector.add(split, image, rows[image_id], size if min(size) > 0 else None)
        except InputError as error:
            collector.error(f"{path}: image {image_id}", str(error))


def _categories(fields: dict[str, Any]) -> dict[str, str]:
    """Names by id, without the unused parent category that Roboflow adds."""
    categories = sorted(fields["categories"], key=lambda category: int(category["id"]))
    used = {str(annotation["category_id"]) for annotation in fields["annotations"]}
    names = {str(category["id"]): clean_name(category["name"]) for category in categories}
    if len(names) != len(categories):
        raise ValueError("two categories share an id")
    parents = {clean_name(category.get("supercategory")) for category in categories if str(category["id"]) != "0"}
    return {key: name for key, name in names.items() if not (key == "0" and key not in used and name in parents)}


def _box(annotation: dict[str, Any]) -> tuple[float, ...] | None:
    try:
        if annotation.get("bbox"):
            x, y, width, height = map(float, annotation["bbox"])
            return x, y, x + width, y + height
        points = [float(value) for polygon in annotation["segmentation"] for value in polygon]
        return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])
    except (KeyError, TypeError, ValueError):
        return None
