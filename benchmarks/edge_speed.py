"""The detector beside Ultralytics' own pipeline: the same weights and frames, all cores each, taking turns.

Frames are 2×2 tilings of DATA, at 640. The peer's exports need `pip install nncf onnxslim`, and on a GPU `tensorrt`.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import sys
import time
from pathlib import Path

import contenders
import numpy as np
from contenders import Contender, Ultralytics, Vendsight
from subsets import tiled, write_yolo

from vendsight.core.detections import Detections
from vendsight.core.letterbox import Letterbox
from vendsight.core.progress import silent
from vendsight.trainer.datasets.reader import read_dataset
from vendsight.trainer.evaluation.matching import Outcome
from vendsight.trainer.evaluation.scoring import score

TURNS = 8


def peer_exports(weights: Path, data: Path, shape: list[int], folder: Path) -> dict[str, tuple]:
    import torch
    from ultralytics import YOLO

    recipes = {
        "default ONNX": {"format": "onnx", "imgsz": 640},
        "default OpenVINO": {"format": "openvino", "imgsz": 640},
        "best tuned": {"format": "openvino", "imgsz": shape, "int8": True, "data": str(data)},
    }
    if torch.cuda.is_available():
        recipes["best tuned"] = {"format": "engine", "imgsz": shape, "half": True}
    exports = {"the .pt": (weights, 640)}
    for name, options in recipes.items():
        (place := folder / name.replace(" ", "-")).mkdir(parents=True, exist_ok=True)
        if not (place / "path").exists():
            (place / "path").write_text(str(YOLO(shutil.copy(weights, place)).export(**options)))
        exports[name] = (place / "path").read_text(), options["imgsz"]
    return exports


def throughput(team: list[Contender], frames: int) -> float:
    began = time.perf_counter()
    for member in team:
        member.pipe.send((contenders.stream, 4 // len(team) or 1))
    for member in team:
        member.pipe.recv()
    return frames * (4 // len(team) or 1) * len(team) / (time.perf_counter() - began)


def accuracy(contender: Contender, scenes, names: list[str]) -> dict:
    name, found = contender.ask(contenders.guesses)
    pairs = zip((Detections(*arrays) for arrays in found), scenes, strict=True)
    outcomes = [Outcome(seen, seen, scene.xyxy, scene.class_id) for seen, scene in pairs]
    return {"runs": name, "map50_95": round(score(outcomes, names, np.ones(len(names))).map50_95, 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("data", type=Path, help="a YOLO data.yaml")
    parser.add_argument("--output", type=Path, default=Path("vendsight-edge-speed"), help="keeps the exports")
    options = parser.parse_args()
    folder, source = options.output.resolve(), read_dataset(options.data)
    folder.mkdir(parents=True, exist_ok=True)
    os.environ |= {
        "YOLO_OFFLINE": "1",
        "YOLO_AUTOINSTALL": "0",
        "YOLO_CONFIG_DIR": str(folder),
        "CI": "true",
    }  # no reports
    # Both sides calibrate on tiles of the training split; the frames that are timed and scored are of validation.
    known, frames = (tiled(source.splits[split], folder / "tiles" / split, 2) for split in ("train", "val"))
    data = write_yolo(folder / "data", source.names, source.names, train=known, val=known)
    scenes, paths = [frame.load() for frame in frames], [frame.path for frame in frames]
    with contextlib.redirect_stdout(sys.stderr):
        exports = peer_exports(options.weights, data, [*Letterbox.fit(scenes[0].size, 640, 32).input_wh[::-1]], folder)
    from vendsight.trainer.models.export import export_checkpoint

    export_checkpoint(options.weights, read_dataset(data), bundle := folder / "bundle", 640, silent)
    ours = {"vendsight": None, "vendsight, ONNX Runtime alone": ["cpu-int8", "cpu"], "vendsight, FP32": ["cpu"]}
    field = {name: Contender(Vendsight, (bundle, backends), paths) for name, backends in ours.items()}
    field |= {name: Contender(Ultralytics, export, paths) for name, export in exports.items()}
    one_each = [
        Contender(Ultralytics, exports["best tuned"], paths, core) for core in sorted(os.sched_getaffinity(0))[:4]
    ]
    teams = {
        "vendsight": [field["vendsight"]],
        "best tuned": [field["best tuned"]],
        "best tuned, a process a core": one_each,
    }

    times, rates = {name: [] for name in field}, {name: [] for name in teams}
    for _ in range(TURNS):
        for name, contender in field.items():
            times[name] += contender.ask(contenders.latency)
            time.sleep(0.1)  # for its threads to stop spinning
        for name, team in teams.items():
            rates[name].append(throughput(team, len(paths)))
    ms, fps = ({name: statistics.median(values) for name, values in table.items()} for table in (times, rates))
    (gated, counts), (_, plain_counts) = (field["vendsight"].ask(contenders.watch, gate) for gate in (True, False))
    truth = np.repeat([len(scene.xyxy) for scene in scenes], 10)
    result = {
        "one_frame": {
            name: {"ms": round(ms[name], 2), "times_ours": round(ms[name] / ms["vendsight"], 2)}
            | accuracy(contender, scenes, source.names)
            for name, contender in field.items()
        },
        "default_onnx_over_ours_on_onnx_runtime": round(ms["default ONNX"] / ms["vendsight, ONNX Runtime alone"], 2),
        "frames_a_second": {
            name: {"fps": round(rate), "ours_is": round(fps["vendsight"] / rate, 2)} for name, rate in fps.items()
        },
        "gating": {
            "share_of_best_tuned_cpu_time": round(gated / field["best tuned"].ask(contenders.watch, False)[0], 3),
            "frames": len(counts),
            "counts_unlike_ungated": int(np.not_equal(counts, plain_counts).sum()),
            "wrong_counts": {"gated": int((truth != counts).sum()), "ungated": int((truth != plain_counts).sum())},
        },
    }
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
