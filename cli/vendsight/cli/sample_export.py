"""Labelled samples as a YOLO or COCO dataset, in which each crop is an image."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.errors import InputError
from vendsight.core.files import atomic_folder
from vendsight.core.images import decode_image, size_of
from vendsight.core.wire import to_xyxy
from vendsight.protos.v1 import sample_pb2 as pb


def export_samples(samples: Iterable[pb.StoredSample], names: list[str], folder: Path, as_coco: bool) -> int:
    """Held-out samples make the `val` split. `provenance.json` says who labelled each image, and how."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty; give a new folder")
    with atomic_folder(folder) as draft:
        records = list(_write_images(samples, names, draft))
        if not records:
            raise InputError("no sample has a label yet")
        (_write_coco if as_coco else _write_yolo)(records, names, draft)
        keys = ("author", "model_labelled", "box_checked")
        provenance = {record["file"]: {key: record[key] for key in keys} for record in records}
        (draft / "provenance.json").write_text(json.dumps(provenance, indent=1))
    return len(records)


def _write_images(samples: Iterable[pb.StoredSample], names: list[str], folder: Path) -> Iterator[dict[str, Any]]:
    for stored in samples:
        label, sample = stored.label, stored.sample
        if label.kind in (pb.LABEL_KIND_UNSPECIFIED, pb.LABEL_KIND_UNCLEAR):
            continue
        split = "val" if stored.held_out else "train"
        (path := folder / "images" / split / f"{stored.number}.jpg").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(sample.jpeg)
        products = [(item.name, item.box) for item in label.products]
        if label.kind == pb.LABEL_KIND_PRODUCT:
            products = [(label.name, label.box if label.HasField("box") else sample.detection.box)]
        yield {
            "number": stored.number,
            "split": split,
            "file": path.relative_to(folder).as_posix(),
            "size": size_of(decode_image(sample.jpeg, path.name)),
            "boxes": [(names.index(name), _in_crop(box, sample.crop)) for name, box in products],
            "author": label.author,
            "model_labelled": label.model_labelled,
            "box_checked": label.kind != pb.LABEL_KIND_PRODUCT or label.HasField("box"),
        }


def _in_crop(box: pb.Box, crop: pb.Box) -> Array:
    """As fractions of the crop."""
    edges = to_xyxy(crop)
    return boxes.clip((to_xyxy(box) - np.tile(edges[:2], 2)) / np.tile(edges[2:] - edges[:2], 2), (1, 1))


def _write_yolo(records: list[dict[str, Any]], names: list[str], folder: Path) -> None:
    for record in records:
        (path := folder / "labels" / record["split"] / f"{record['number']}.txt").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text("".join(boxes.yolo_row(class_id, box) for class_id, box in record["boxes"]))
    splits = {record["split"]: f"images/{record['split']}" for record in records}
    (folder / "data.yaml").write_text(yaml.safe_dump({"names": names, **splits}, allow_unicode=True), encoding="utf-8")


def _write_coco(records: list[dict[str, Any]], names: list[str], folder: Path) -> None:
    (folder / "annotations").mkdir()
    for split in {record["split"] for record in records}:
        images: list[dict[str, Any]] = []
        annotations: list[dict[str, Any]] = []
        for record in (record for record in records if record["split"] == split):
            width, height = record["size"]
            images.append({"id": record["number"], "file_name": record["file"], "width": width, "height": height})
            for class_id, box in record["boxes"]:
                x1, y1, x2, y2 = boxes.scale(box, (1, 1), (width, height)).tolist()
                shape = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": 0}
                ids = {"id": len(annotations) + 1, "image_id": record["number"], "category_id": class_id + 1}
                annotations.append(ids | shape)
        categories = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
        document = {"images": images, "annotations": annotations, "categories": categories}
        (folder / "annotations" / f"{split}.json").write_text(json.dumps(document))
