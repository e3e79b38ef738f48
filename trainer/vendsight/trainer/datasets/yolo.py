"""YOLO datasets: a `data.yaml`, or a folder with a list of class names."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from vendsight.core.errors import InputError
from vendsight.core.images import is_image
from vendsight.trainer.datasets.collector import Collector, Row, clean_name
from vendsight.trainer.datasets.dataset import FRACTIONS, Dataset
from vendsight.trainer.datasets.paths import FileIndex, folded, read_text, split_named, split_of, walk

NAME_FILES = ("classes.txt", "obj.names", "_darknet.labels")
_MAX_BYTES = 16 << 20


def read_yaml(path: Path) -> Dataset:
    try:
        # BaseLoader keeps `no` and `010` as text, and builds no objects.
        fields = yaml.load(read_text(path, _MAX_BYTES), Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not YAML ({' '.join(str(error).split())})") from None
    if not isinstance(fields, dict):
        raise InputError(f"{path}: expected the keys `names`, `train` and `val`")
    names = _names(fields, path)
    splits: dict[str, list[Path]] = {}
    missing = {}
    for key, value in fields.items():
        split = split_named(key)
        for entry in (value if isinstance(value, list) else [value]) if split else []:
            if not isinstance(entry, str):
                raise InputError(f"{path}: `{key}` must be a path or a list of paths")
            if split is None or entry in ("", "null", "~"):
                continue
            if place := _locate(entry, path.parent, str(fields.get("path", ""))):
                splits.setdefault(split, []).extend(_images_at(place, path.parent, split))
            else:
                missing[key] = entry
    if not splits and not missing:
        raise InputError(f"{path}: expected a `train` or `val` key that names the images")
    collector = Collector(path)
    for key, entry in missing.items():
        # Roboflow lists a test folder even when it made none.
        (collector.warn if split_named(key) == "test" else collector.error)(path, f"`{key}: {entry}` does not exist")
    return _collect(collector, names, path, splits)


def read_folder(folder: Path, files: list[Path], name_files: list[Path]) -> Dataset:
    lists = {tuple(map(clean_name, read_text(file, _MAX_BYTES).rstrip().splitlines())): file for file in name_files}
    if len(lists) > 1:
        raise InputError(f"{' and '.join(map(str, lists.values()))} list different classes")
    splits: dict[str, list[Path]] = {}
    for image in filter(is_image, files):
        splits.setdefault(split_of(image.relative_to(folder).parts[:-1]), []).append(image)
    return _collect(Collector(folder), list(next(iter(lists))), name_files[0], splits)


def _names(fields: dict[str, Any], path: Path) -> list[str]:
    names = fields.get("names")
    if isinstance(names, dict):
        by_id = {int(key) if key.isdecimal() else -1: name for key, name in names.items()}
        if sorted(by_id) != list(range(len(names))):
            raise InputError(f"{path}: the ids under `names` must run from 0 to {len(names) - 1}")
        names = [by_id[index] for index in range(len(names))]
    if not names or not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{path}: `names` must be a list of class names, or a map from id to name")
    if fields.get("nc", str(len(names))) != str(len(names)):
        raise InputError(f"{path}: `nc` is {fields['nc']}, but `names` has {len(names)}")
    return [clean_name(name) for name in names]


def _locate(entry: str, home: Path, root: str) -> Path | None:
    """`path:` is often stale, and Roboflow writes `../train` for a folder beside the YAML."""
    written = Path(entry.replace("\\", "/"))
    beside = Path(*(part for part in written.parts if part != ".."))
    places = [home / Path(root.replace("\\", "/")).expanduser() / written, home / written]
    if not root and not written.is_absolute():
        places.insert(0, home / beside)
    places += [home.joinpath(*beside.parts[cut:]) for cut in range(len(beside.parts) - 1)]
    return next((place for place in places if place.exists()), None)


def _images_at(place: Path, home: Path, split: str) -> list[Path]:
    if place.is_dir():
        images = list(filter(is_image, walk(place)))
    else:
        index = cache(lambda: FileIndex(filter(is_image, walk(home))))
        images = []
        for number, line in enumerate(map(str.strip, read_text(place).splitlines()), 1):
            try:
                if line:
                    direct = place.parent / line
                    images.append(direct if direct.is_file() else index().find(line, place, split))
            except InputError as error:
                raise InputError(f"{place}:{number}: {error}") from None
    if not images and split != "test":
        raise InputError(f"{place}: no images found")
    return images


def _collect(collector: Collector, names: list[str], names_file: Path, splits: dict[str, list[Path]]) -> Dataset:
    collector.declare(names, names_file)
    labels_of = cache(label_files)
    used: set[Path] = set()
    for split, images in splits.items():
        for image in dict.fromkeys(images):
            label = labels_of(image.parent).get(folded(image.stem))
            collector.add(split, image, read_rows(label, names, collector) if label else [], FRACTIONS)
            used.update([label] if label else [])
        if images and not any(labels_of(folder) for folder in {image.parent for image in images}):
            collector.error(images[0].parent, "no label files beside these images or in a matching `labels` folder")
    for folder in dict.fromkeys(image.parent for images in splits.values() for image in images):
        if orphans := [label for label in labels_of(folder).values() if label not in used]:
            collector.warn(orphans[0], f"no image in the dataset has this name ({len(orphans)} such label files here)")
    return collector.finish()


def label_files(images: Path) -> dict[str, Path]:
    """Label files by stem: under `labels` in place of the last `images` of the path, else beside the images."""
    parts = Path(os.path.normpath(images.absolute())).parts
    last = max((index for index, part in enumerate(parts) if part.lower() == "images"), default=None)
    folders = [images]
    if last is not None:
        twins = [twin for twin in Path(*parts[:last]).iterdir() if twin.name.lower() == "labels"]
        folders += [twin.joinpath(*parts[last + 1 :]) for twin in twins]
    files = [file for folder in folders if folder.is_dir() for file in sorted(folder.iterdir())]
    return {
        folded(file.stem): file
        for file in files
        if file.suffix.lower() == ".txt" and file.name.lower() not in NAME_FILES and not file.name.startswith(".")
    }


def read_rows(label: Path, names: list[str], collector: Collector) -> Iterator[Row]:
    try:
        lines = read_text(label, _MAX_BYTES).splitlines()
    except InputError as error:
        collector.error(label, str(error).removeprefix(f"{label}: "))
        return
    for number, line in enumerate(lines, 1):
        where = f"{label}:{number}"
        if not line.strip():
            continue
        try:
            class_id, *values = map(float, line.split())
        except ValueError:
            collector.error(where, f"expected numbers with decimal points, separated by spaces, got {line[:60]!r}")
            continue
        if not (class_id.is_integer() and 0 <= class_id < len(names)):
            collector.error(where, f"class {class_id:g} is not among the {len(names)} names (0 to {len(names) - 1})")
        elif len(values) == 4:
            x, y, width, height = values
            yield Row(where, names[int(class_id)], (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
        elif len(values) >= 6 and len(values) % 2 == 0:
            xs, ys = values[::2], values[1::2]
            yield Row(where, names[int(class_id)], (min(xs), min(ys), max(xs), max(ys)))
        else:
            collector.error(where, f"expected a class and then a box (4 numbers) or a polygon, got {len(values)}")
