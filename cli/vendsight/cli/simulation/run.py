"""`simulate`: stream, review, round, release; then score. Only the scoring sees the field's `val` split."""

import logging
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import grpc
import numpy as np

from vendsight.cli.operator import as_record
from vendsight.cli.simulation.fleet import Fleet, running_fleet
from vendsight.cli.simulation.picture import before_and_after
from vendsight.cli.simulation.reviewer import answer
from vendsight.core.bundle import Bundle, check_output
from vendsight.core.detector import Detector
from vendsight.core.files import atomic_folder
from vendsight.core.images import write_jpeg
from vendsight.core.progress import Progress, silent
from vendsight.edge.sources import Frame
from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.server.config import ServerSettings
from vendsight.trainer.datasets.dataset import Dataset, Example
from vendsight.trainer.datasets.reader import read_dataset
from vendsight.trainer.evaluation.scoring import evaluate, load_scenes

log = logging.getLogger(__name__)

_CABINETS = 2


@dataclass(frozen=True)
class Scenario:
    bundle: Path
    data: Path
    field: Path
    reviews: int | None = None
    rounds: int = 1
    seed: int = 0
    steps: int | None = None  # of a round; the server's default if None


def run_simulation(scenario: Scenario, output: Path, progress: Progress = silent) -> dict[str, Any]:
    import vendsight.trainer.rounds.tuning  # noqa: F401  a missing extra should show now, not in the first round

    names = Bundle.open(scenario.bundle).manifest.names
    check_output(output / "bundle")
    field = read_dataset(scenario.field).matched_to(names)
    stream, test = field.train_and_val()
    with tempfile.TemporaryDirectory(prefix="vendsight-") as scratch:
        with running_fleet(_server_settings(scenario, Path(scratch)), _CABINETS, scenario.seed) as fleet:
            replay = _Replay(fleet, scenario, field, names, progress)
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
    rounds = {"seed": scenario.seed, "min_new_labels": 2**31} | ({"steps": scenario.steps} if scenario.steps else {})
    return ServerSettings(home=home, listen="127.0.0.1:0", advertise=None, rounds=rounds)  # type: ignore[arg-type]


def _score(bundle: Bundle, sets: dict[str, tuple[list[Example], list[str]]], progress: Progress) -> dict[str, Any]:
    detector = Detector.load(bundle.folder)
    return {
        place: evaluate(detector, load_scenes(examples, progress, f"Scoring on the {place}"), names)
        for place, (examples, names) in sets.items()
    }


class _Replay:
    def __init__(self, fleet: Fleet, scenario: Scenario, field: Dataset, names: list[str], progress: Progress) -> None:
        self._fleet, self._operator, self._scenario, self._progress = fleet, fleet.operator, scenario, progress
        self._field_names, self._names = field.names, names
        self._truth: dict[int, tuple[Any, list[str]]] = {}  # by frame number
        self._reviews = 0
        self.released: list[int] = []

    def run(self, stream: Sequence[Example]) -> dict[str, Any]:
        self._adopt(self._operator.publish(self._scenario.bundle, self._scenario.data, self._progress))
        links = [cabinet.agent.uplink.link for cabinet in self._fleet.cabinets if cabinet.agent.uplink]
        installed = sum(link.received_bytes for link in links)
        rounds = []
        for done, part in enumerate(np.array_split(np.arange(len(stream)), self._scenario.rounds), 1):
            self._stream(stream, part)
            allowed = self._scenario.reviews
            self._review(None if allowed is None else allowed * done // self._scenario.rounds - self._reviews)
            rounds.append(self._round() | {"version": self.released[-1]})
        return {
            "samples": sum(device.samples for device in self._operator.each("devices")),
            "uplink_bytes": sum(link.sent_bytes for link in links),
            "downlink_bytes": sum(link.received_bytes for link in links) - installed,
            "reviews": self._reviews,
            "rounds": rounds,
            "agents": [{"name": c.name, "version": c.agent.status().version} for c in self._fleet.cabinets],
        }

    def _stream(self, stream: Sequence[Example], part: Any) -> None:
        """Each cabinet sees its own run of frames, one cabinet after the other so that a seed repeats."""
        for cabinet, numbers in zip(self._fleet.cabinets, np.array_split(part, _CABINETS), strict=True):
            examples = [stream[number] for number in numbers]
            scenes = load_scenes(examples, self._progress, f"Streaming to {cabinet.name}")
            for scene, example, number in zip(scenes, examples, numbers.tolist(), strict=True):
                self._truth[number] = scene.xyxy, [self._field_names[class_id] for class_id in scene.class_id]
                cabinet.agent.process(Frame(str(example.path), number, scene.image, is_still=True))
            cabinet.agent.flush()

    def _review(self, most: int | None) -> None:
        waiting = list(islice(self._operator.each("samples", unlabelled_only=True), most))
        labels = {item.number: answer(item.sample, *self._truth[item.sample.frame], self._names) for item in waiting}
        self._operator.label(labels)
        self._reviews += len(labels)
        log.info("Answered %d reviews from the field's labels.", len(labels))

    def _round(self) -> dict[str, Any]:
        try:
            ended = self._operator.follow_round(self._operator.call("StartRound").round.number, self._progress)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.FAILED_PRECONDITION:
                raise
            ended = pb.Round(state=pb.ROUND_STATE_FAILED, reason="There was nothing to learn from.")
        if ended.state == pb.ROUND_STATE_RELEASED:
            self._adopt(ended.candidate)
        return as_record(ended)

    def _adopt(self, version: int) -> None:
        self.released.append(version)
        self._fleet.wait_for_version(version)
