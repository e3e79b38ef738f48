import json
import subprocess
import sys

import pytest

from support.commands import as_json
from vendsight.core.bundle import WEIGHTS, Bundle
from vendsight.trainer.datasets.reader import read_dataset
from vendsight.trainer.training import loop
from vendsight.trainer.training.pipeline import train
from vendsight.trainer.training.plan import Plan

TINY = {"imgsz": 64, "epochs": 2, "batch": 4}


def test_a_resumed_run_ends_where_an_unbroken_one_does(tiny, tmp_path, monkeypatch):
    dataset, plan = read_dataset(tiny), Plan(from_scratch=True, weak_recipe="none", recogniser=False, **TINY)
    monkeypatch.setattr(loop, "SAVE_EVERY_SECONDS", 0)
    steps = []

    def interrupt(task, done, total):
        steps.extend([done] * (task == "Training"))
        if steps == [0, 1, 2]:
            steps.append("stopped")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(dataset, plan, tmp_path / "broken", interrupt)
    train(dataset, plan, tmp_path / "broken", interrupt)
    train(dataset, plan, tmp_path / "whole")
    assert steps == [0, 1, 2, "stopped", 2, 3, 4]
    assert (tmp_path / "broken" / WEIGHTS).read_bytes() == (tmp_path / "whole" / WEIGHTS).read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken", "whole"]


def test_two_ranks_under_torchrun_train_the_papers_recipes_from_a_bundle(tiny, drawn, tmp_path):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "--master-port=29617",
    ]
    options = [f"--{key}={value}" for key, value in TINY.items()] + [
        "--recipe=paper-base",
        "--weak-recipe=paper",
        "--no-recogniser",
    ]
    command = [
        "-m",
        "vendsight.cli",
        "train",
        tiny,
        "--arch=wca-det-n",
        "--weights",
        drawn.bundle,
        "-o",
        tmp_path / "out",
        "--json",
    ]
    done = subprocess.run([*launch, *command, *options], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    assert "2 ranks" in done.stderr and "Carried over 9" in done.stderr and "weak-class stage took" in done.stderr
    assert json.loads(done.stdout)["images"] == 3 and Bundle.open(tmp_path / "out").manifest.architecture == "wca-det-n"


@pytest.mark.slow
def test_compare_tabulates_and_does_not_train_twice(tiny, drawn, tmp_path):
    command = [
        "compare",
        tiny,
        "--arch=yolo11-n",
        "--bundle",
        drawn.bundle,
        "--seeds=2",
        "--from-scratch",
        "--recipe=retail",
    ]
    command += ["-o", tmp_path, "--test", f"{tiny}@train", *(f"--{key}={value}" for key, value in TINY.items())]
    given, trained = as_json(*command)
    stamps = [path.stat().st_mtime_ns for path in sorted(tmp_path.glob("*/manifest.json"))]
    assert (
        given["scores"]["val"]["map50_95"]["mean"] > 0.7
        and len(trained["scores"][f"{tiny}@train"]["map50_95"]["runs"]) == 2
    )
    as_json(*command)
    assert stamps == [path.stat().st_mtime_ns for path in sorted(tmp_path.glob("*/manifest.json"))] and len(stamps) == 2
