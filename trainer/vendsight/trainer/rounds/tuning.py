"""One round's work: tune the head, and all layers if that leaves classes weak. The bench judges each attempt."""

import time
from collections import Counter
from collections.abc import Collection
from functools import partial

from vendsight.core.bundle import Manifest
from vendsight.core.progress import Progress
from vendsight.protos.v1.sample_pb2 import StoredSample
from vendsight.protos.v1.trainer_pb2 import Assignment, Basis, Verdict
from vendsight.trainer.models.checkpoint import from_bundle, with_classes
from vendsight.trainer.models.network import Network
from vendsight.trainer.recognition.pictures import with_pictures
from vendsight.trainer.rounds import gate
from vendsight.trainer.rounds.bench import Bench, Candidate
from vendsight.trainer.rounds.composer import RoundBatches
from vendsight.trainer.rounds.material import Material
from vendsight.trainer.rounds.pictures import views_of
from vendsight.trainer.rounds.pieces import to_sides
from vendsight.trainer.rounds.trial import build_trial
from vendsight.trainer.rounds.workspace import Workspace
from vendsight.trainer.scenes import weak
from vendsight.trainer.scenes.augment import Augmenter
from vendsight.trainer.training.loop import fit
from vendsight.trainer.training.recipes import DEEP_ROUND, HEAD_ROUND, Recipe

_SHARES_KEPT = 0.7, 0.4
_LEAST_PICTURES = 3  # of a new product


class _TooLittle(Exception):
    """There is nothing to judge by, so no candidate is made."""


def run_round(workspace: Workspace, progress: Progress) -> Verdict:
    """Leaves the candidate, and pictures of it at work, in the workspace."""
    began, assignment = time.monotonic(), workspace.read("order", Assignment)
    try:
        work = _Round(workspace, assignment, progress)
    except _TooLittle as error:
        return Verdict(reason=str(error))
    chosen = head = work.attempt(HEAD_ROUND, assignment.steps, "Tuning the head")
    seconds = {"head_seconds": time.monotonic() - began}
    if assignment.deep_steps and (head.weak or (work.bench.pictured and not head.verdict.passed)):
        deep = work.attempt(DEEP_ROUND, assignment.deep_steps, "Tuning all layers")
        if _is_better(deep, head):
            chosen = deep
        else:
            head.verdict.reason += f" Tuning all layers did no better (its verdict: {deep.verdict.reason})"
    chosen.verdict.scores.update(seconds | work.seconds | {"seconds": time.monotonic() - began})
    work.bench.finish(chosen)
    return chosen.verdict


def _is_better(deep: Candidate, head: Candidate) -> bool:
    if not (deep.verdict.passed and head.verdict.passed):
        return deep.verdict.passed
    if len(deep.unlearnt) != len(head.unlearnt):
        return len(deep.unlearnt) < len(head.unlearnt)
    return gate.deep_wins(deep.record, head.record)


class _Round:
    def __init__(self, workspace: Workspace, assignment: Assignment, progress: Progress) -> None:
        self._seed, self._progress, basis = assignment.seed, progress, assignment.basis
        self._material = material = Material(workspace, basis, progress)
        manifest, samples = material.incumbent.manifest, workspace.samples()
        views = partial(views_of, basis, workspace.images, samples)
        naming, _ = with_pictures(material.incumbent, basis.editions, views, progress)
        material.left_out = [name for name, pictures in naming.pictured.items() if not pictures.views]
        pictured = _with_new_pictures(basis, manifest, samples, material.left_out)
        material.names = names = list(dict.fromkeys(manifest.names + pictured))
        _hold_some_out(samples, [name for name in pictured if all(p.class_name != name for p in basis.photos)])
        self._taught, held_out = to_sides(samples, names, manifest.imgsz, manifest.stride)
        if not pictured and (not self._taught or len(held_out) < gate.LEAST_HELD_OUT):
            raise _TooLittle(
                f"Not enough evidence yet: {len(self._taught)} labelled samples to train on, and {len(held_out)} held "
                f"out of the {gate.LEAST_HELD_OUT} that the gate needs. A fifth of all samples are held out."
            )
        photos = [piece for piece in material.photos[1] if names[piece.class_id or 0] in pictured]
        trial = build_trial(held_out, photos, material.validation_library(), names, self._seed)
        self.bench = Bench(workspace, basis, material, trial, naming, pictured, progress)
        self._library, self._network = material.library(), with_classes(from_bundle(material.incumbent), names)
        self._weak = pictured + manifest.weak_classes
        self.seconds: dict[str, float] = {}

    def attempt(self, recipe: Recipe, steps: int, task: str) -> Candidate:
        """Each attempt goes on from the last."""
        material, names, seed = self._material, self._material.names, self._seed + 7919 * len(self.seconds)
        augmenter = Augmenter(self._library, recipe.augmentation, weak.multipliers(names, self._weak), seed)
        batches = RoundBatches(self._taught, material.photos[0], augmenter, steps, recipe.batch, seed)
        began = time.monotonic()
        fit(self._network, batches, recipe, self._progress, task)
        self.seconds[f"{recipe.layers}_tuning_seconds"] = time.monotonic() - began
        candidate = self.bench.judge(self._network, recipe.layers)
        # Weights between the incumbent's and the tuned ones keep most of the gain, and lose less of the base.
        for share in _SHARES_KEPT if names == material.incumbent.manifest.names else ():
            if self.bench.fails_only_on_base(candidate):
                blend = _blended(from_bundle(material.incumbent), self._network, share)
                candidate = self.bench.judge(blend, recipe.layers)
        self._weak = list(dict.fromkeys(self.bench.pictured + candidate.weak))
        return candidate


def _with_new_pictures(
    basis: Basis, incumbent: Manifest, samples: list[StoredSample], left_out: Collection[str]
) -> list[str]:
    """Products that the detector does not know, or knows only in an earlier pack, and that have enough pictures."""
    pictures = Counter([photo.class_name for photo in basis.photos] + [item.label.name for item in samples])
    photographed = Counter(photo.class_name for photo in basis.photos)
    renewed = [name for name in incumbent.names if incumbent.pictures_of(name).learnt != basis.editions.get(name, 0)]
    wanted = [name for name in renewed if photographed[name] >= _LEAST_PICTURES]
    wanted += [name for name in basis.class_names[len(incumbent.names) :] if pictures[name] >= _LEAST_PICTURES]
    return [name for name in wanted if name not in left_out]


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
