"""`simulate`: stream, review, round, release; then score. Only the scoring sees the field's `val` split."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from vendsight.cli.simulation.fleet import running_fleet
from vendsight.cli.simulation.picture import before_and_after
from vendsight.cli.simulation.replay import Replay
from vendsight.cli.simulation.scenario import Scenario
from vendsight.core.bundle import Bundle, check_output
from vendsight.core.detector import Detector
from vendsight.core.files import atomic_folder
from vendsight.core.images import write_jpeg
from vendsight.core.progress import Progress, silent
from vendsight.core.settings import load_settings
from vendsight.server.config import ServerSettings
from vendsight.trainer.datasets.dataset import Example
from vendsight.trainer.datasets.reader import read_dataset
from vendsight.trainer.evaluation.scoring import evaluate, load_scenes

_CABINETS = 2


def run_simulation(scenario: Scenario, output: Path, progress: Progress = silent) -> dict[str, Any]:
    import vendsight.trainer.rounds.tuning  # noqa: F401  a missing extra should show now, not in the first round

    names = Bundle.open(scenario.bundle).manifest.names
    check_output(output / "bundle")
    field = read_dataset(scenario.field).matched_to(names)
    stream, test = field.train_and_val()
    with tempfile.TemporaryDirectory(prefix="vendsight-") as scratch:
        with running_fleet(_server_settings(scenario, Path(scratch)), _CABINETS, scenario.seed) as fleet:
            replay = Replay(fleet, scenario, field, names, progress)
            result = replay.run(stream)
            bundles = {
                version.number: fleet.operator.blobs.download_bundle(
                    version.manifest_sha256, Path(scratch) / f"v{version.number}"
                )
                for version in fleet.operator.each("versions")
                if version.number in replay.released
            }
        base = read_dataset(scenario.data).matched_to(names)
        sets = {"field": (test, field.names), "base": (base.train_and_val()[1], base.names)}
        scores = {number: _score(bundle, sets, progress) for number, bundle in bundles.items()}
        first, last = replay.released[0], replay.released[-1]
        with atomic_folder(output / "bundle") as final:
            shutil.copytree(bundles[last].folder, final, dirs_exist_ok=True)
    picture = output / "before-after.jpg"
    write_jpeg(picture, before_and_after(Detector.load(scenario.bundle), Detector.load(output / "bundle"), test))
    for item in result["rounds"]:
        item["after"] = {place: score.headline() for place, score in scores[item["version"]].items()}
    before, after = ({place: score.to_json() for place, score in scores[number].items()} for number in (first, last))
    return {"before": before, "after": after, **result, "picture": str(picture), "bundle": str(output / "bundle")}


def _server_settings(scenario: Scenario, home: Path) -> ServerSettings:
    """The usual settings, environment included, but only this run opens rounds."""
    rounds = {
        "seed": scenario.seed,
        "min_new_labels": 2**31,
        "interval_minutes": 1e6,
        **(scenario.round_settings or {}),
    }
    changes: dict[str, Any] = {"listen": "127.0.0.1:0", "rounds": rounds, "teacher": {"enabled": scenario.teacher}}
    changes |= {"rollout": {"soak_seconds": 0, "manual_approval": False}, "console": {"listen": scenario.console}}
    changes |= {"advertise": "", "database": "", "blobs": "", "webhook": "", "metrics": ""}  # never a real fleet's
    return load_settings(ServerSettings, None, home=home, **changes)


def _score(bundle: Bundle, sets: dict[str, tuple[list[Example], list[str]]], progress: Progress) -> dict[str, Any]:
    detector = Detector.load(bundle.folder)
    return {
        place: evaluate(detector, load_scenes(examples, progress, f"Scoring on the {place}"), names)
        for place, (examples, names) in sets.items()
    }
