"""`data check`: what a dataset holds, and what is wrong with it."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.errors import InputError
from vendsight.core.progress import Progress, silent
from vendsight.core.threads import map_ahead
from vendsight.trainer.datasets.dataset import Dataset, Example, Problem
from vendsight.trainer.scenes.poses import Poses
from vendsight.trainer.scenes.scene import Scene

_THUMBNAIL, _SMALL = 16, 448
_MOSTLY = 0.2  # of a split's boxes: repeats beyond chance
_SAME_WITHIN = 12  # grey levels, in every cell: one product swapped for another moves a cell far more
_BUCKET = 3.0  # near-duplicates differ by less than this in the mean of each half of the picture


@dataclass(frozen=True)
class _Seen:
    split: str
    path: Path
    thumbnail: Array
    box_sides: Array  # the side of a square of each box's area, as a share of the image's long side


def check_dataset(dataset: Dataset, progress: Progress = silent) -> dict[str, Any]:
    problems = list(dataset.problems)
    jobs = [(split, example) for split, examples in dataset.splits.items() for example in examples]
    jobs.sort(key=lambda job: job[0] != "train")
    seen, poses, trained_on, repeats = [], Poses(), 0, Counter[str]()
    for done, result in enumerate(map_ahead(_look, jobs), 1):
        if isinstance(result, Problem):
            problems.append(result)
        else:
            item, scene = result
            seen.append(item)
            numbers = poses.number(scene)
            if item.split == "train":
                trained_on = poses.count
            else:
                repeats[item.split] += int((numbers < trained_on).sum())
        progress("Reading images", done, len(jobs))
    sides = np.concatenate([np.zeros(0), *(item.box_sides for item in seen)])
    marks = {"smallest": 0, "p5": 5, "median": 50, "p95": 95, "largest": 100} if len(sides) else {}
    splits = {name: _counts(examples, dataset.names) for name, examples in dataset.splits.items()}
    for split, count in repeats.items():
        splits[split]["repeated_boxes"] = count
        if count > _MOSTLY * splits[split]["boxes"]:
            message = (
                f"{count} of the {splits[split]['boxes']} boxes in {split} repeat a product that train shows in the "
                "same place, so a score on them is too high; `train` also gives one on unseen poses"
            )
            problems.append(Problem(str(dataset.source), message, fatal=False))
    return {
        "names": dataset.names,
        "splits": splits,
        "training_poses": trained_on,
        "box_sizes": {name: round(float(np.percentile(sides, mark)), 4) for name, mark in marks.items()},
        "near_duplicates": [[str(first), str(second)] for first, second in _near_duplicates(seen)],
        "problems": [asdict(problem) for problem in problems],
    }


def _look(job: tuple[str, Example]) -> tuple[_Seen, Scene] | Problem:
    split, example = job
    try:
        scene = example.load()
    except InputError as error:
        return Problem(str(example.path), str(error).removeprefix(f"{example.path}: "))
    thumbnail = cv2.resize(scene.image, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
    return _Seen(split, example.path, thumbnail, np.sqrt(boxes.area(scene.xyxy)) / max(scene.size)), scene.shrunk(
        _SMALL
    )


def _counts(examples: list[Example], names: list[str]) -> dict[str, Any]:
    counts = np.bincount(np.concatenate([example.class_id for example in examples]), minlength=len(names))
    return {
        "images": len(examples),
        "boxes": int(counts.sum()),
        "background_images": sum(not len(example.xyxy) for example in examples),
        "classes": dict(zip(names, counts.tolist(), strict=True)),
    }


def _near_duplicates(seen: list[_Seen]) -> list[tuple[Path, Path]]:
    """For each image, one all but equal image in an earlier split. Only images of like brightness are compared."""
    if not seen:
        return []
    thumbnails = np.stack([item.thumbnail for item in seen]).astype(np.int16)
    coarse = thumbnails[:, 2::4, 2::4].reshape(len(seen), -1)
    keys = (thumbnails.reshape(len(seen), 2, -1).mean(axis=2) // _BUCKET).astype(int).tolist()
    earlier: dict[tuple[int, int], list[int]] = defaultdict(list)
    pairs = []
    for split in dict.fromkeys(item.split for item in seen):
        members = [index for index, item in enumerate(seen) if item.split == split]
        for index in members:
            top, bottom = keys[index]
            near = np.array([o for a in (-1, 0, 1) for b in (-1, 0, 1) for o in earlier[top + a, bottom + b]], int)
            near = near[np.abs(coarse[near] - coarse[index]).max(axis=1) <= _SAME_WITHIN]
            same = (other for other in near if np.abs(thumbnails[other] - thumbnails[index]).max() <= _SAME_WITHIN)
            if (other := next(same, None)) is not None:
                pairs.append((seen[other].path, seen[index].path))
        for index in members:
            earlier[keys[index][0], keys[index][1]].append(index)
    return pairs
