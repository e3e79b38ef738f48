"""Exporting a round's tuned networks, and putting each before the gate."""

import shutil
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from vendsight.core.bundle import Bundle, Pictured
from vendsight.core.detector import Detector
from vendsight.core.drawing import side_by_side
from vendsight.core.images import write_jpeg
from vendsight.core.progress import Progress
from vendsight.protos.v1.trainer_pb2 import Basis, Verdict
from vendsight.trainer.evaluation.scoring import load_scenes
from vendsight.trainer.models.checkpoint import with_classes
from vendsight.trainer.models.export import export_bundle
from vendsight.trainer.models.int8 import add_int8
from vendsight.trainer.models.network import Network
from vendsight.trainer.recognition.naming import Naming
from vendsight.trainer.rounds import gate
from vendsight.trainer.rounds.evidence import Record, examine, mark_base
from vendsight.trainer.rounds.material import Material
from vendsight.trainer.rounds.trial import Trial
from vendsight.trainer.rounds.workspace import Workspace

_PICTURES = 3


@dataclass(frozen=True)
class Candidate:
    detector: Detector
    record: Record
    unlearnt: dict[str, str]  # products with new pictures, and how it fails on each
    verdict: Verdict

    @property
    def weak(self) -> list[str]:
        return [*self.unlearnt, *self.detector.manifest.weak_classes]


class Bench:
    def __init__(
        self,
        workspace: Workspace,
        basis: Basis,
        material: Material,
        trial: Trial,
        naming: Naming,
        pictured: list[str],
        progress: Progress,
    ) -> None:
        """`pictured` are the products with new pictures."""
        self._workspace, self._editions, self._material, self._trial = workspace, basis.editions, material, trial
        self.pictured, self._progress = pictured, progress
        self._base = partial(load_scenes, material.validation, progress)
        self._incumbent = Detector.load(material.incumbent, "cpu")
        self._before = examine(self._incumbent, trial, self._base(), material.names)
        self._published, baseline = self._before.base, Bundle.open(workspace.file("baseline"))
        if basis.baseline_sha256 != basis.incumbent_sha256:
            self._published = mark_base(Detector.load(baseline, "cpu"), self._base(), material.names)
        # Base validation may repeat training's poses, so what the published version measured without them is the floor.
        self._naming = replace(naming, least_confidence=baseline.manifest.certainty.confidence)

    def judge(self, network: Network, layers: str) -> Candidate:
        """A product that it has not learnt is left out, so that it holds back no other."""
        detector, record = self._examine(network, layers)
        unlearnt = gate.unlearnt(record, self.pictured)
        kept = [name for name in network.names if name in self._incumbent.names or name not in unlearnt]
        if kept != network.names:
            detector, record = self._examine(with_classes(network, kept), layers)
        verdict = self._verdict(record, unlearnt)
        verdict.layers = layers
        verdict.reason += "".join(f" Has not learnt {name}: {how}." for name, how in unlearnt.items())
        before, after = (gate.field_marks(each).evaluation for each in (self._before, record))
        if before and after:
            was = {each.name: each.ap50_95 or 0 for each in before.classes}
            for each in after.classes:
                if each.boxes:
                    verdict.classes.add(class_name=each.name, before=was[each.name], after=each.ap50_95 or 0)
        return Candidate(detector, record, unlearnt, verdict)

    def fails_only_on_base(self, candidate: Candidate) -> bool:
        as_if_kept = replace(candidate.record, base=self._published)
        return not candidate.verdict.passed and self._verdict(as_if_kept, candidate.unlearnt).passed

    def finish(self, chosen: Candidate) -> None:
        """Leave it in the workspace, with pictures of it at work."""
        for number, group in enumerate((self._trial.reviewed + self._trial.filled)[:_PICTURES]):
            picture = side_by_side(group[0].image, [self._incumbent, chosen.detector])
            write_jpeg(self._workspace.file("pictures") / f"{number}.jpg", picture)
        folder, manifest = chosen.detector.bundle.folder, chosen.detector.manifest
        pictured = {name: self._trained(name, each, chosen.unlearnt) for name, each in manifest.pictured.items()}
        manifest.model_copy(update={"pictured": pictured}).save(folder)
        if chosen.verdict.passed:
            trial, names = self._trial_for(manifest.names)
            add_int8(folder, [self._base, trial.truths], names, self._progress)
        shutil.move(folder, self._workspace.file("candidate"))

    def _trained(self, name: str, pictures: Pictured, unlearnt: Collection[str]) -> Pictured:
        """A photograph or two more of a known product are trained on, though too few to be judged by."""
        if name not in self._material.names or name in self._material.left_out:
            return pictures
        edition = self._editions.get(name, 0)
        learnt = pictures.learnt if name in unlearnt else edition
        return pictures.model_copy(update={"tried": edition, "learnt": learnt})

    def _verdict(self, record: Record, unlearnt: Collection[str]) -> Verdict:
        learnt = [name for name in self.pictured if name not in unlearnt]
        return gate.judge(record, self._before, self._published, self._trial.samples, learnt)

    def _examine(self, network: Network, layers: str) -> tuple[Detector, Record]:
        folder, incumbent = self._workspace.file(layers), self._material.incumbent
        trial, names = self._trial_for(network.names)
        imgsz = incumbent.manifest.imgsz
        export_bundle(network, imgsz, folder, self._base, names, trial.truths(), incumbent.sha256, naming=self._naming)
        detector = Detector.load(folder, "cpu")
        return detector, examine(detector, trial, self._base(), names)

    def _trial_for(self, classes: list[str]) -> tuple[Trial, list[str]]:
        """With class ids that begin with these classes."""
        names = list(dict.fromkeys(classes + self._material.names))
        return self._trial.renumbered(np.array([names.index(name) for name in self._material.names])), names
