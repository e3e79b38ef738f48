"""Withhold a product from base training, let an unattended fleet meet it, then add it from ten photographs."""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import numpy as np
from subsets import write_yolo

from vendsight.cli.output import progress_shown, start_logging
from vendsight.cli.simulation.fleet import running_fleet
from vendsight.cli.simulation.replay import Replay
from vendsight.cli.simulation.scenario import Scenario
from vendsight.core import boxes
from vendsight.core.detector import Detector
from vendsight.core.wire import to_xyxy
from vendsight.server.config import ServerSettings
from vendsight.trainer.datasets.reader import read_dataset
from vendsight.trainer.evaluation.scoring import evaluate, load_scenes
from vendsight.trainer.training.pipeline import train
from vendsight.trainer.training.plan import Plan


def meetings(operator, stream, class_id: int) -> dict:
    """What became of the samples that show the unregistered product."""
    shown = []
    for stored in operator.each("samples"):
        scene = stream[stored.sample.frame].load()
        if (
            boxes.iou(to_xyxy(stored.sample.detection.box)[None], scene.xyxy[scene.class_id == class_id]).max(initial=0)
            > 0.4
        ):
            shown.append(stored)
    return {
        "sampled": len(shown),
        "labelled_as_something_else": [item.label.name or "background" for item in shown if item.label.kind],
        "queued_for_a_person": sum(item.worth > 0 and not item.label.kind for item in shown),
        "flagged_as_possibly_new": sum(item.suggestion.possibly_new for item in shown),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a YOLO data.yaml")
    parser.add_argument("field", type=Path, help="only its train split is read")
    parser.add_argument("product")
    parser.add_argument("--output", type=Path, default=Path("vendsight-new-product"), help="keeps the base model")
    parser.add_argument("--epochs", type=int, default=40)
    options = parser.parse_args()
    start_logging()
    lab, product = read_dataset(options.data), options.product
    class_id, names = lab.names.index(product), [name for name in lab.names if name != product]
    without = {split: [e for e in lab.splits[split] if class_id not in e.class_id] for split in ("train", "val")}
    base = write_yolo(options.output / product / "data", lab.names, names, **without)
    showing = [example for example in lab.splits["train"] if class_id in example.class_id]
    ten = [showing[index] for index in np.linspace(0, len(showing) - 1, 10).astype(int)]
    photos = write_yolo(options.output / product / "photos", lab.names, [product], train=ten).parent / "images"
    bundle, field = options.output / product / "bundle", read_dataset(options.field).matched_to(lab.names)

    def score(folder: Path) -> dict[str, float | None]:
        detector = Detector.load(folder)
        matched = lab.matched_to(detector.names)
        classes = evaluate(detector, load_scenes(matched.splits["val"]), matched.names).classes
        others = statistics.fmean(item.ap50_95 for item in classes if item.name != product and item.ap50_95 is not None)
        return {"product_ap50": next(item.ap50 for item in classes if item.name == product), "others_map50_95": others}

    with progress_shown() as progress, tempfile.TemporaryDirectory() as scratch:
        if not bundle.exists():
            train(read_dataset(base), Plan(from_scratch=True, imgsz=320, epochs=options.epochs), bundle, progress)
        settings = ServerSettings(
            home=Path(scratch), listen="127.0.0.1:0", console={"listen": None}, rollout={"soak_seconds": 0}
        )
        with running_fleet(settings, cabinets=2, seed=0) as fleet:
            operator, scenario = fleet.operator, Scenario(bundle, base, options.field, teacher=True, reviews=0)
            Replay(fleet, scenario, field, names, progress).run(field.splits["train"])
            result = {"unattended": meetings(operator, field.splits["train"], class_id), "published": score(bundle)}
            operator.call("AddProduct", name=product, photos=operator.upload_photos([photos], product))
            ended = operator.follow_round(operator.call("StartRound").round.number, progress)
            fleet.wait_for_rollout()
            current = next(version for version in operator.each("versions") if version.current)
            after = operator.blobs.download_bundle(current.manifest_sha256, Path(scratch) / "after")
            print(json.dumps(result | {"after_adding": score(after.folder), "reason": ended.reason}, indent=1))


if __name__ == "__main__":
    main()
