"""What the loop learns: `simulate` over several seeds, beside a control that sees no field pixel."""

import argparse
import json
import shutil
import statistics
import tempfile
from pathlib import Path

import numpy as np
from subsets import write_yolo

from vendsight.cli.output import start_logging
from vendsight.cli.simulation.run import run_simulation
from vendsight.cli.simulation.scenario import Scenario
from vendsight.core.bundle import Bundle
from vendsight.core.detector import Detector
from vendsight.server.config import RoundSettings
from vendsight.trainer.datasets.reader import read_dataset
from vendsight.trainer.evaluation.scoring import evaluate, load_scenes
from vendsight.trainer.models.checkpoint import from_bundle
from vendsight.trainer.models.export import export_bundle
from vendsight.trainer.rounds.composer import RoundBatches
from vendsight.trainer.rounds.pieces import Side
from vendsight.trainer.scenes.augment import Augmenter
from vendsight.trainer.scenes.library import Library
from vendsight.trainer.training.loop import fit
from vendsight.trainer.training.recipes import DEEP_ROUND, HEAD_ROUND

MODES = {
    "truth": {},
    "head": {"round_settings": {"deep": False}},
    "teacher": {"teacher": True, "reviews": 0},
    "teacher+30": {"teacher": True, "reviews": 30},
    "five-rounds": {"teacher": True, "reviews": 0, "rounds": 5},
    "wrong-labels": {"wrong": 1 / 3, "rounds": 3, "round_settings": {"deep": False}},
}


def control(bundle: Path, data: Path, field: Path, seed: int, scratch: Path) -> dict:
    """A head round and a deep round with no samples: what composing scenes is worth by itself."""
    network, manifest = from_bundle(Bundle.open(bundle)), Bundle.open(bundle).manifest
    base, site = (read_dataset(path).matched_to(manifest.names) for path in (data, field))
    library, settings = Library(base.splits["train"], manifest.imgsz, manifest.stride), RoundSettings()
    for number, (recipe, steps) in enumerate([(HEAD_ROUND, settings.steps), (DEEP_ROUND, settings.deep_steps)]):
        augmenter = Augmenter(library, recipe.augmentation, np.ones(len(manifest.names), int), 2 * seed + number)
        fit(network, RoundBatches(Side(), [], augmenter, steps, recipe.batch, 2 * seed + number), recipe)
    (lab,) = export_bundle(
        network, manifest.imgsz, scratch / "bundle", lambda: load_scenes(base.splits["val"]), base.names
    )
    there = evaluate(Detector.load(scratch / "bundle"), load_scenes(site.splits["val"]), site.names)
    return {"after": {"field": there.to_json(), "base": lab.to_json()}}


def split_by_time(field: Path, which: str, folder: Path) -> Path:
    """All field frames in order, cut at one point with a gap, so that no product lies still across the cut."""
    site = read_dataset(field)
    frames = sorted(site.splits["train"] + site.splits["val"], key=lambda example: example.path.name)
    frames = frames if which == "early" else frames[::-1]
    stream, test = (sorted(part, key=lambda e: e.path.name) for part in (frames[:52], frames[-33:]))
    return write_yolo(folder, site.names, site.names, train=stream, val=test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("bundle", "data", "field"):
        parser.add_argument(name, type=Path)
    parser.add_argument("mode", choices=[*MODES, "control"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--by-time", choices=["early", "late"], help="stream that end of the field, test on the other")
    parser.add_argument("--keep", type=Path, help="a folder for each seed's bundle")
    options, runs = parser.parse_args(), []
    start_logging()
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            field = (
                split_by_time(options.field, options.by_time, scratch / "field") if options.by_time else options.field
            )
            if options.mode == "control":
                run = control(options.bundle, options.data, field, seed, scratch)
            else:
                run = run_simulation(
                    Scenario(options.bundle, options.data, field, seed=seed, **MODES[options.mode]), scratch
                )
            if options.keep:
                shutil.copytree(run.get("bundle", scratch / "bundle"), options.keep / str(seed))
        for side in (run[key] for key in ("before", "after") if key in run):
            for scores in side.values():
                del scores["classes"]
        runs.append(run)
    figures = [("field", "map50_95"), ("field", "exact_frames"), ("base", "map50_95")]
    means = {f"{place} {key}": statistics.fmean(run["after"][place][key] for run in runs) for place, key in figures}
    print(json.dumps({"mean": means, "runs": runs}, indent=1))


if __name__ == "__main__":
    main()
