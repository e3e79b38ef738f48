"""One round's work: tune the head, and all layers if that leaves classes weak; then export, score and judge."""

import shutil
import time
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

from vendsight.core.bundle import Bundle
from vendsight.core.detector import Detector
from vendsight.core.drawing import side_by_side
from vendsight.core.images import write_jpeg
from vendsight.core.progress import Progress
from vendsight.protos.v1.sample_pb2 import StoredSample
from vendsight.protos.v1.trainer_pb2 import Assignment, ClassChange, Verdict
from vendsight.trainer.evaluation.scoring import load_scenes
from vendsight.trainer.models.checkpoint import from_bundle, grown
from vendsight.trainer.models.export import export_bundle
from vendsight.trainer.models.int8 import add_int8
from vendsight.trainer.models.network import Network
from vendsight.trainer.recognition.naming import Naming
from vendsight.trainer.rounds import gate
from vendsight.trainer.rounds.composer import RoundBatches
from vendsight.trainer.rounds.evidence import Record, examine, mark_base
from vendsight.trainer.rounds.material import Material
from vendsight.trainer.rounds.pieces import to_sides
from vendsight.trainer.rounds.trial import build_trial
from vendsight.trainer.rounds.workspace import Workspace
from vendsight.trainer.scenes import weak
from vendsight.trainer.scenes.augment import Augmenter
from vendsight.trainer.training.loop import fit
from vendsight.trainer.training.recipes import DEEP_ROUND, HEAD_ROUND, Recipe

_SHARES_KEPT = 0.7, 0.4
_PICTURES = 3
_LEAST_PICTURES = 3  # of a new product


class _TooLittle(Exception):
    """There is nothing to judge by, so no candidate is made."""


@dataclass(frozen=True)
class _Attempt:
    detector: Detector
    record: Record
    verdict: Verdict


def run_round(workspace: Workspace, progress: Progress) -> Verdict:
    """Leaves the candidate, and pictures of it at work, in the workspace."""
    began, assignment = time.monotonic(), workspace.read("order", Assignment)
    try:
        work = _Round(workspace, assignment, progress)
    except _TooLittle as error:
        return Verdict(reason=str(error))
    chosen = head = work.attempt(HEAD_ROUND, assignment.steps, "Tuning the head")
    seconds = {"head_seconds": time.monotonic() - began}
    if assignment.deep_steps and head.detector.manifest.weak_classes + work.new * (not head.verdict.passed):
        deep = work.attempt(DEEP_ROUND, assignment.deep_steps, "Tuning all layers")
        if deep.verdict.passed and (not head.verdict.passed or gate.deep_wins(deep.record, head.record)):
            chosen = deep
        else:
            head.verdict.reason += f" Tuning all layers did not clearly do better (its verdict: {deep.verdict.reason})"
    chosen.verdict.scores.update(seconds | work.seconds | {"seconds": time.monotonic() - began})
    work.illustrate(chosen.detector)
    if chosen.verdict.passed:
        work.quantise(chosen.detector)
    shutil.move(chosen.detector.bundle.folder, workspace.file("candidate"))
    return chosen.verdict


class _Round:
    def __init__(self, workspace: Workspace, assignment: Assignment, progress: Progress) -> None:
        self._workspace, self._seed, self._progress = workspace, assignment.seed, progress
        self._material = material = Material(workspace, assignment.basis, progress)
        manifest, samples = material.incumbent.manifest, workspace.samples()
        pictures = Counter(
            [photo.class_name for photo in assignment.basis.photos] + [item.label.name for item in samples]
        )
        self.new = [name for name in material.names[len(manifest.names) :] if pictures[name] >= _LEAST_PICTURES]
        material.names = names = manifest.names + self.new
        _hold_some_out(
            samples, [name for name in self.new if all(p.class_name != name for p in assignment.basis.photos)]
        )
        self._taught, held_out = to_sides(samples, names, manifest.imgsz, manifest.stride)
        if not self.new and (not self._taught or len(held_out) < gate.LEAST_HELD_OUT):
            raise _TooLittle(
                f"Not enough evidence yet: {len(self._taught)} labelled samples to train on, and {len(held_out)} held "
                f"out of the {gate.LEAST_HELD_OUT} that the gate needs. A fifth of all samples are held out."
            )
        self._trial = build_trial(held_out, material.photos[1], material.validation_library(), names, self._seed)
        self._base = partial(load_scenes, material.validation, progress)
        self._incumbent = Detector.load(material.incumbent, "cpu")
        self._before = examine(self._incumbent, self._trial, self._base(), names)
        self._published = self._before.base
        if assignment.basis.baseline_sha256 != assignment.basis.incumbent_sha256:
            self._published = mark_base(Detector.load(workspace.file("baseline"), "cpu"), self._base(), names)
        self._library, self._network = material.library(), grown(from_bundle(material.incumbent), names)
        self._weak = self.new + manifest.weak_classes
        # Base validation may repeat training's poses, so what the published version measured without them is the floor.
        least = Bundle.open(workspace.file("baseline")).manifest.certainty.confidence
        naming = Naming.inherit(material.incumbent, material.views_of(self.new, samples))
        self._naming = replace(naming, least_confidence=least)
        self.seconds: dict[str, float] = {}

    def attempt(self, recipe: Recipe, steps: int, task: str) -> _Attempt:
        """Each attempt goes on from the last."""
        material, names, seed = self._material, self._material.names, self._seed + 7919 * len(self.seconds)
        augmenter = Augmenter(self._library, recipe.augmentation, weak.multipliers(names, self._weak), seed)
        batches = RoundBatches(self._taught, material.photos[0], augmenter, steps, recipe.batch, seed)
        began = time.monotonic()
        fit(self._network, batches, recipe, self._progress, task)
        self.seconds[f"{recipe.layers}_tuning_seconds"] = time.monotonic() - began
        attempt = self._judge(self._network, recipe.layers)
        # Weights between the incumbent's and the tuned ones keep most of the gain, and lose less of the base.
        for share in () if self.new else _SHARES_KEPT:
            if not attempt.verdict.passed and self._verdict(replace(attempt.record, base=self._published)).passed:
                attempt = self._judge(_blended(from_bundle(material.incumbent), self._network, share), recipe.layers)
        self._weak = list(dict.fromkeys(self.new + attempt.detector.manifest.weak_classes))
        return attempt

    def _verdict(self, record: Record) -> Verdict:
        return gate.judge(record, self._before, self._published, self._trial.samples, self.new)

    def _judge(self, network: Network, layers: str) -> _Attempt:
        folder, incumbent, names = self._workspace.file(layers), self._material.incumbent, self._material.names
        imgsz, field = incumbent.manifest.imgsz, self._trial.truths()
        export_bundle(network, imgsz, folder, self._base, names, field, incumbent.sha256, naming=self._naming)
        detector = Detector.load(folder, "cpu")
        verdict = self._verdict(record := examine(detector, self._trial, self._base(), names))
        verdict.layers = layers
        before, after = (gate.field_marks(each).evaluation for each in (self._before, record))
        for old, new in zip(before.classes, after.classes, strict=True) if before and after else ():
            if new.boxes:
                verdict.classes.append(
                    ClassChange(class_name=new.name, before=old.ap50_95 or 0, after=new.ap50_95 or 0)
                )
        return _Attempt(detector, record, verdict)

    def quantise(self, candidate: Detector) -> None:
        add_int8(candidate.bundle.folder, [self._base, self._trial.truths], self._material.names, self._progress)

    def illustrate(self, candidate: Detector) -> None:
        for number, group in enumerate((self._trial.reviewed + self._trial.filled)[:_PICTURES]):
            picture = side_by_side(group[0].image, [self._incumbent, candidate])
            write_jpeg(self._workspace.file("pictures") / f"{number}.jpg", picture)


def _blended(start: Network, tuned: Network, share: float) -> Network:
    goal = tuned.state_dict()
    for key, value in start.state_dict().items():
        if value.is_floating_point():
            value.lerp_(goal[key], share)
    return start


def _hold_some_out(samples: list[StoredSample], names: list[str]) -> None:
    """A product added from a few crops may have none that is held out, and could then never be judged."""
    for name in names:
        own = [item for item in samples if item.label.name == name]
        if not any(item.held_out for item in own):
            for item in own:
                item.held_out = (item.device_id, item.sample.family) == (own[-1].device_id, own[-1].sample.family)
