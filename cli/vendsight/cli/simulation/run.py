"""`simulate`: stream, review, round, release; then score. Only the scoring sees the field's `val` split."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from vendsight.cli.simulation.fleet import Fleet, running_fleet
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
    with simulated(scenario, output, progress) as (result, _):
        return result


@contextmanager
def simulated(scenario: Scenario, output: Path, progress: Progress = silent) -> Iterator[tuple[dict[str, Any], Fleet]]:
    """The result, with the fleet still up."""
    names = Bundle.open(scenario.bundle).manifest.names
    check_output(output / "bundle")
    field = read_dataset(scenario.field).matched_to(names)
    stream, test = field.train_and_val()
    base = read_dataset(scenario.data).matched_to(names)
    sets = {"field": (test, field.names), "base": (base.train_and_val()[1], base.names)}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vendsight-")))
        fleet = stack.enter_context(running_fleet(_server_settings(scenario, scratch), _CABINETS, scenario.seed))
        replay = Replay(fleet, scenario, field, names, progress)
        result = replay.run(stream)
        bundles = {
            version.number: fleet.operator.blobs.download_bundle(
                version.manifest_sha256, scratch / f"v{version.number}"
            )
            for version in fleet.operator.each("versions")
            if version.number in replay.released
        }
        scores = {number: _score(bundle, sets, progress) for number, bundle in bundles.items()}
        first, last = replay.released[0], replay.released[-1]
        with atomic_folder(output / "bundle") as final:
            shutil.copytree(bundles[last].folder, final, dirs_exist_ok=True)
        picture = output / "before-after.jpg"
        write_jpeg(picture, before_and_after(Detector.load(bundles[first]), Detector.load(bundles[last]), test))
        for item in result["rounds"]:
            item["after"] = {place: score.headline() for place, score in scores[item["version"]].items()}
        before, after = (
            {place: score.to_json() for place, score in scores[number].items()} for number in (first, last)
        )
        yield (
            {"before": before, "after": after, **result, "picture": str(picture), "bundle": str(output / "bundle")},
            fleet,
        )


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
