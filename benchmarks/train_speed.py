"""Images a second in base training, beside stock Ultralytics with all cores. Start-up and validation are not timed."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

IMGSZ, BATCH = 320, 16


def ours(data: Path, epochs: int, scratch: Path) -> list[float]:
    from vendsight.trainer.datasets.reader import read_dataset
    from vendsight.trainer.training.pipeline import train
    from vendsight.trainer.training.plan import Plan

    dataset, marks = read_dataset(data), []

    def progress(task: str, done: int, total: int) -> None:
        if task == "Training" and done % (total // epochs) == 0:
            marks.append((time.perf_counter(), done * BATCH))

    plan = Plan(
        "yolo11-n", from_scratch=True, imgsz=IMGSZ, epochs=epochs, batch=BATCH, weak_recipe="none", recogniser=False
    )
    train(dataset, plan, scratch / "bundle", progress)
    return [(after[1] - before[1]) / (after[0] - before[0]) for before, after in pairwise(marks)]


def stock(data: Path, epochs: int, scratch: Path, **options: object) -> list[float]:
    import torch
    from ultralytics import YOLO

    copy = shutil.copytree(data.parent, scratch / "data") / data.name  # it writes caches beside the labels
    model, began, rates = YOLO("yolo11n.yaml"), [], []

    def start(trainer) -> None:
        torch.set_num_threads(os.cpu_count())  # left alone it keeps one core back
        began.append(time.perf_counter())

    model.add_callback("on_train_epoch_start", start)
    model.add_callback(
        "on_train_epoch_end", lambda t: rates.append(len(t.train_loader.dataset) / (time.perf_counter() - began[-1]))
    )
    common = {"imgsz": IMGSZ, "batch": BATCH, "device": "cpu", "val": False, "plots": False, "close_mosaic": 0}
    model.train(data=copy, epochs=epochs, project=scratch, pretrained=False, **common, **options)
    return rates


RUNS = {
    "vendsight": ours,
    "stock": stock,
    "stock, rect and cached": lambda *arguments: stock(*arguments, rect=True, cache="ram"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a YOLO data.yaml")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--run", choices=RUNS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.run:
            print(max(RUNS[options.run](options.data, options.epochs, Path(scratch))[1:]))
            return
        quiet = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "0", "YOLO_CONFIG_DIR": scratch}
        environment = os.environ | quiet | {"OMP_NUM_THREADS": str(os.cpu_count())}
        rates = {}
        for name in RUNS:  # each in a fresh process, since Ultralytics changes the one that it runs in
            command = [sys.executable, __file__, *sys.argv[1:], "--run", name]
            rates[name] = float(subprocess.check_output(command, env=environment, text=True).split()[-1])
    ratios = {name: round(rates["vendsight"] / rate, 2) for name, rate in rates.items()}
    print(json.dumps({"images_per_second": rates, "vendsight_is_faster_by": ratios}, indent=1))


if __name__ == "__main__":
    main()
