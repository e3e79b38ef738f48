"""The papers' modules and the weak-class stage, one at a time, on an equal short budget. Run again to resume."""

import argparse
import json
import statistics
from dataclasses import replace
from pathlib import Path

import numpy as np

from vendsight.cli.output import progress_shown
from vendsight.core.detector import Detector
from vendsight.trainer.compare import TestSet, tabulate, train_variants
from vendsight.trainer.datasets.dataset import Dataset
from vendsight.trainer.datasets.reader import read_dataset
from vendsight.trainer.evaluation.scoring import evaluate, load_scenes
from vendsight.trainer.training.plan import Plan

WITHOUT = ["mfenet=off", "carafe=false", "attention=off", "fuse=off", "loss=ciou,nms=hard"]
ARCHS = ["yolo11-n", "yolo11-ema-n", "yolo11-eca-n", "wca-det-n", "yolo11-retail-n"]
ARCHS += [f"yolo11-retail-n:{switch}" for switch in WITHOUT]
STAGES = ["none", "paper", "default", "control"]


def starve(dataset: Dataset, classes: int = 4, images: int = 2) -> tuple[Dataset, list[int]]:
    """Leave a few seeded classes only a few training images each."""
    in_val = np.unique(np.concatenate([example.class_id for example in dataset.splits["val"]]))
    starved = sorted(np.random.default_rng(0).choice(in_val, classes, replace=False).tolist())
    left, kept = dict.fromkeys(starved, images), []
    for example in dataset.splits["train"]:
        shown = set(example.class_id.tolist()) & left.keys()
        if all(left[class_id] for class_id in shown):
            kept.append(example)
            left |= {class_id: left[class_id] - 1 for class_id in shown}
    return replace(dataset, splits=dataset.splits | {"train": kept}), starved


def starved_ap(bundle: str, dataset: Dataset, starved: list[int]) -> float:
    scores = evaluate(Detector.load(bundle), load_scenes(dataset.for_scoring()), dataset.names).classes
    return statistics.fmean(scores[class_id].ap50_95 or 0 for class_id in starved)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("field", type=Path, help="only its train split is read")
    parser.add_argument("--output", type=Path, default=Path("vendsight-ablation"))
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    dataset = read_dataset(options.data)
    tests = [TestSet("val", dataset), TestSet("field", read_dataset(options.field), "train")]
    plan = Plan(from_scratch=True, imgsz=320, epochs=options.epochs, batch=16, recogniser=False)
    seeds = range(options.seeds)
    hungry, starved = starve(dataset)
    with progress_shown() as progress:
        stages = train_variants(hungry, plan, ARCHS[:1], STAGES, seeds, options.output, progress)
        modules = train_variants(dataset, plan, ARCHS, ["none"], seeds, options.output, progress)
        result = {"modules": tabulate(modules, tests, progress), "weak_stage": tabulate(stages, tests, progress)}
    for row in result["weak_stage"]:
        row["starved_ap"] = [starved_ap(bundle, dataset, starved) for bundle in row["bundles"]]
    print(json.dumps(result | {"starved": [dataset.names[class_id] for class_id in starved]}, indent=1))


if __name__ == "__main__":
    main()
