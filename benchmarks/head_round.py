"""A head round beside stock `yolo train freeze=11`: ten epochs on the base and all whole field frames, all cores."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from subsets import write_yolo

from vendsight.trainer.datasets.reader import read_dataset

STOCK = """
import os, sys, time, torch
from ultralytics import YOLO
model, marks = YOLO(sys.argv[1]), []
model.add_callback("on_train_epoch_start", lambda _: (torch.set_num_threads(os.cpu_count()), marks.append(time.time())))
model.add_callback("on_train_epoch_end", lambda _: marks.append(time.time()))
options = dict(epochs=10, imgsz=320, freeze=11, device="cpu", val=False, plots=False)
model.train(data=sys.argv[2], project=sys.argv[3], **options)
print(marks[-1] - marks[0])
"""


def vendsight(*arguments) -> dict:
    return json.loads(subprocess.check_output([sys.executable, "-m", "vendsight.cli", *map(str, arguments), "--json"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("weights", "bundle", "data", "field"):
        parser.add_argument(name, type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, base, site = Path(name), read_dataset(options.data), read_dataset(options.field)
        ours = vendsight(
            "simulate",
            options.bundle,
            "--data",
            options.data,
            "--field",
            options.field,
            "--no-deep",
            "-o",
            scratch / "ours",
        )
        both = base.splits["train"] + site.matched_to(base.names).splits["train"]
        data = write_yolo(scratch / "data", base.names, base.names, train=both, val=base.splits["val"][:2])
        quiet = {
            "YOLO_OFFLINE": "1",
            "YOLO_AUTOINSTALL": "0",
            "YOLO_CONFIG_DIR": name,
            "OMP_NUM_THREADS": str(os.cpu_count()),
        }
        command = [sys.executable, "-c", STOCK, options.weights, data, scratch / "stock"]
        seconds = float(subprocess.check_output(command, env=os.environ | quiet, text=True).split()[-1])
        vendsight(
            "export", next(scratch.glob("stock/*/weights/last.pt")), "--data", options.data, "-o", scratch / "theirs"
        )
        stock = {
            "tuning_seconds": round(seconds),
            "field_map50_95": vendsight("eval", scratch / "theirs", options.field)["map50_95"],
        }
    scores = ours["rounds"][0]["scores"]
    head = {
        "tuning_seconds": round(scores["head_tuning_seconds"]),
        "tuning_and_scoring_seconds": round(scores["head_seconds"]),
        **{f"{place}_map50_95": ours["after"][place]["map50_95"] for place in ("field", "base")},
        **{key: ours[key] for key in ("uplink_bytes", "downlink_bytes", "agents")},
    }
    print(
        json.dumps(
            {"head_round": head, "stock": stock, "share_of_its_time": round(head["tuning_seconds"] / seconds, 2)}
        )
    )


if __name__ == "__main__":
    main()
