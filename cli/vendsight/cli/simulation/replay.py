"""Playing a field's stream through a fleet: frames, answers, a round, and again."""

import logging
from collections.abc import Sequence
from typing import Any

import grpc
import numpy as np

from vendsight.cli.records import as_record
from vendsight.cli.simulation import reviewer
from vendsight.cli.simulation.fleet import Fleet, wait_until
from vendsight.cli.simulation.scenario import Scenario
from vendsight.core.arrays import Array
from vendsight.core.progress import Progress
from vendsight.edge.cameras.sources import Frame
from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.protos.v1.sample_pb2 import Label, Sample
from vendsight.trainer.datasets.dataset import Dataset, Example
from vendsight.trainer.evaluation.scoring import load_scenes

log = logging.getLogger(__name__)


class Replay:
    def __init__(self, fleet: Fleet, scenario: Scenario, field: Dataset, names: list[str], progress: Progress) -> None:
        self._fleet, self._operator, self._scenario, self._progress = fleet, fleet.operator, scenario, progress
        self._field_names, self._names = field.names, names
        self._truth: dict[int, tuple[Array, list[str]]] = {}  # by frame number
        self._rng = np.random.default_rng(scenario.seed)
        self._reviews = 0
        self.released: list[int] = []

    def run(self, stream: Sequence[Example]) -> dict[str, Any]:
        self._operator.publish(self._scenario.bundle, self._scenario.data, self._progress)
        self._follow_rollout()
        links = [cabinet.agent.uplink.link for cabinet in self._fleet.cabinets if cabinet.agent.uplink]
        installed = sum(link.received_bytes for link in links)
        rounds = []
        for done, part in enumerate(np.array_split(np.arange(len(stream)), self._scenario.rounds), 1):
            self._stream(stream, part)
            self._review(self._scenario.reviews * done // self._scenario.rounds - self._reviews)
            rounds.append(self._round() | {"version": self.released[-1]})
        return {
            "samples": sum(device.samples for device in self._operator.each("devices")),
            "uplink_bytes": sum(link.sent_bytes for link in links),
            "downlink_bytes": sum(link.received_bytes for link in links) - installed,
            "reviews": self._reviews,
            "teacher": self._mark_teacher() if self._scenario.teacher else None,
            "rounds": rounds,
            "agents": [{"name": item.name, "version": item.agent.status().version} for item in self._fleet.cabinets],
        }

    def _stream(self, stream: Sequence[Example], part: Array) -> None:
        """Each cabinet sees its own run of frames, one cabinet after the other so that a seed repeats."""
        for cabinet, numbers in zip(self._fleet.cabinets, np.array_split(part, len(self._fleet.cabinets)), strict=True):
            examples = [stream[number] for number in numbers]
            scenes = load_scenes(examples, self._progress, f"Streaming to {cabinet.name}")
            for scene, example, number in zip(scenes, examples, numbers.tolist(), strict=True):
                self._truth[number] = scene.xyxy, [self._field_names[class_id] for class_id in scene.class_id]
                cabinet.agent.process(Frame(str(example.path), number, scene.image, is_still=True))
            cabinet.agent.flush()

    def _review(self, most: int) -> None:
        """Every crop counts as one answer, the most valuable first."""
        if most and self._scenario.teacher:
            log.info("Waiting for the teacher to sort the queue.")
            self._fleet.trainer.teach_soon()
            wait_until(
                lambda: (now := self._operator.call("GetTeacher")).error or not now.has_work, "the teacher", 3600
            )
        while most > 0 and (groups := self._operator.call("GetReviewQueue", limit=most).groups):
            queue = sorted(
                (item for group in groups for item in group.samples), key=lambda item: (-item.worth, item.number)
            )
            labels = {item.number: self._answer(item.sample, self._scenario.wrong) for item in queue[:most]}
            self._operator.label(labels)
            most, self._reviews = most - len(labels), self._reviews + len(labels)
            log.info("Answered %d reviews from the field's labels.", len(labels))

    def _answer(self, sample: Sample, wrong: float = 0) -> Label:
        truth = (*self._truth[sample.frame], self._names)
        label = reviewer.answer_frame(*truth) if sample.whole_frame else reviewer.answer(sample, *truth)
        return reviewer.spoil(label, sample, self._names, self._rng) if self._rng.random() < wrong else label

    def _mark_teacher(self) -> dict[str, Any]:
        """Against the stream's labels. An answer where a careful person would have said "unclear" counts as wrong."""
        samples = list(self._operator.each("samples"))
        pairs = [(item.suggestion, self._answer(item.sample)) for item in samples if item.suggestion.kind]
        right = sum(said.kind == true.kind and true.name in ("", *said.likeliest[:1]) for said, true in pairs)
        return {
            "answers": len(pairs),
            "right": right,
            "accuracy": right / len(pairs) if pairs else None,
            "possibly_new": sum(item.suggestion.possibly_new for item in samples),
            "error": self._operator.call("GetTeacher").error,
        }

    def _round(self) -> dict[str, Any]:
        try:
            ended = self._operator.follow_round(self._operator.call("StartRound").round.number, self._progress)
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.FAILED_PRECONDITION:
                raise
            ended = pb.Round(state=pb.ROUND_STATE_FAILED, reason="There was nothing to learn from.")
        rollout = self._follow_rollout() if ended.state == pb.ROUND_STATE_RELEASED else None
        return as_record(ended) | {"rollout": rollout and as_record(rollout)}

    def _follow_rollout(self) -> pb.Rollout:
        rollout = self._fleet.wait_for_rollout()
        if rollout.state == pb.ROLLOUT_STATE_DONE:
            self.released.append(rollout.version)
        return rollout
