"""`compare`: several variants over several seeds, trained or only scored, as one table."""

import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from vendsight.core.bundle import MANIFEST, Bundle
from vendsight.core.detector import Detector
from vendsight.core.progress import Progress, silent
from vendsight.trainer.datasets.dataset import Dataset
from vendsight.trainer.datasets.reader import read_dataset
from vendsight.trainer.evaluation.scoring import evaluate, load_scenes
from vendsight.trainer.evaluation.speed import milliseconds_per_frame
from vendsight.trainer.models import architecture
from vendsight.trainer.models.checkpoint import from_bundle
from vendsight.trainer.models.cost import cost
from vendsight.trainer.training.pipeline import train
from vendsight.trainer.training.plan import Plan

_TIMED_FRAMES = 20


@dataclass(frozen=True)
class TestSet:
    label: str
    dataset: Dataset
    split: str | None = None

    @classmethod
    def named(cls, text: str) -> "TestSet":
        """From `DATA` or `DATA@SPLIT`."""
        path, _, split = (text, "", "") if Path(text).exists() or "@" not in text else text.rpartition("@")
        dataset = read_dataset(Path(path))
        dataset.for_scoring(split)  # a wrong name should show before the training, not after it
        return cls(text, dataset, split)


def train_variants(
    dataset: Dataset,
    plan: Plan,
    archs: Sequence[str],
    weak_recipes: Sequence[str],
    seeds: Sequence[int],
    folder: Path,
    progress: Progress = silent,
) -> dict[str, list[Path]]:
    """Each variant's bundles, one for each seed. Finished runs are kept, and an interrupted one goes on."""
    for arch in archs:
        architecture.named(arch)
    for weak_recipe in weak_recipes:
        replace(plan, weak_recipe=weak_recipe).weak_stage()

    def bundle_for(label: str, run: Plan) -> Path:
        path = folder / f"{re.sub('[^a-z0-9]+', '-', label)}-seed{run.seed}-{run.fingerprint(dataset)}"
        # A run counts as finished only once its resume folder is gone.
        if not (path / MANIFEST).exists() or any(folder.glob(f".{path.name}.resume-*")):
            train(
                dataset, run, path, lambda task, done, total: progress(f"{label}, seed {run.seed}: {task}", done, total)
            )
        return path

    variants: dict[str, list[Path]] = {}
    for seed in seeds:
        for arch in archs:
            base = replace(plan, arch=arch, seed=seed, weak_recipe="none")
            trained = bundle_for(arch, base)
            for weak_recipe in weak_recipes:
                label = arch if weak_recipe == "none" else f"{arch} + {weak_recipe} stage"
                staged = replace(base, weights=trained, from_scratch=False, epochs=0, weak_recipe=weak_recipe)
                variants.setdefault(label, []).append(trained if weak_recipe == "none" else bundle_for(label, staged))
    return variants


def tabulate(
    variants: dict[str, list[Path]], tests: Sequence[TestSet], progress: Progress = silent
) -> list[dict[str, Any]]:
    rows = []
    for done, (label, bundles) in enumerate(variants.items()):
        progress("Scoring variants", done, len(variants))
        detectors = [Detector.load(bundle, "cpu") for bundle in bundles]  # so that rounding is not part of the spread
        scores = {test.label: _summary([_score(detector, test) for detector in detectors]) for test in tests}
        size = cost(from_bundle(Bundle.open(bundles[0])))
        rows.append({"variant": label, "bundles": list(map(str, bundles)), **size, "scores": scores})
    frames = [scene.image for scene in load_scenes(tests[0].dataset.for_scoring()[:_TIMED_FRAMES])]
    times = milliseconds_per_frame([Detector.load(bundles[0]) for bundles in variants.values()], frames)
    return [row | {"ms_per_frame": round(time, 2)} for row, time in zip(rows, times, strict=True)]


def _score(detector: Detector, test: TestSet) -> dict[str, float]:
    dataset = test.dataset.matched_to(detector.names)
    examples = dataset.for_scoring(test.split)
    return evaluate(detector, load_scenes(examples), dataset.names).headline()


def _summary(runs: list[dict[str, float]]) -> dict[str, Any]:
    """`spread` is the sample standard deviation over seeds."""
    columns = {key: [run[key] for run in runs] for key in runs[0]}
    return {
        key: {
            "mean": statistics.fmean(values),
            "spread": statistics.stdev(values) if values[1:] else None,
            "runs": values,
        }
        for key, values in columns.items()
    }
