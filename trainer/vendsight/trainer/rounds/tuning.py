"""One round's work: compose, fine-tune the head, export, score and judge."""

import logging
from functools import partial

import numpy as np

from vendsight.core.bundle import Bundle
from vendsight.core.detector import Detector
from vendsight.core.errors import StateError
from vendsight.core.progress import Progress
from vendsight.protos.v1.trainer_pb2 import Verdict
from vendsight.trainer.datasets.base import examples_in
from vendsight.trainer.datasets.dataset import Example
from vendsight.trainer.evaluation.scoring import evaluate, load_scenes
from vendsight.trainer.models.checkpoint import from_bundle
from vendsight.trainer.models.export import export_bundle
from vendsight.trainer.rounds.composer import FieldComposer, RoundBatches
from vendsight.trainer.rounds.gate import LEAST_HELD_OUT, Evidence, judge
from vendsight.trainer.rounds.pieces import FieldPiece, to_piece
from vendsight.trainer.rounds.workspace import Workspace
from vendsight.trainer.scenes import weak
from vendsight.trainer.scenes.augment import Augmentation, Augmenter
from vendsight.trainer.scenes.library import Library
from vendsight.trainer.scenes.scene import Scene
from vendsight.trainer.training.loop import fit
from vendsight.trainer.training.recipes import ROUND

log = logging.getLogger(__name__)

_FIELD_SCENES = 120
_FILL_IMAGES = 100


def run_round(workspace: Workspace, progress: Progress) -> Verdict:
    """Leaves the candidate in the workspace."""
    assignment, dataset = workspace.assignment(), workspace.dataset()
    incumbent = Bundle.open(workspace.file("incumbent"))
    manifest, seed = incumbent.manifest, assignment.seed
    taught, held_out = _pieces(workspace, incumbent)
    validation = examples_in(workspace.images, list(dataset.val))
    library = Library(examples_in(workspace.images, list(dataset.train)), manifest.imgsz, manifest.stride, progress)

    augmenter = Augmenter(library, ROUND.augmentation, weak.multipliers(manifest.names, manifest.weak_classes), seed)
    batches = RoundBatches(FieldComposer(taught, augmenter, seed), augmenter, assignment.steps, ROUND.batch, seed)
    network = from_bundle(incumbent)
    fit(network, batches, ROUND, progress, "Tuning the head")

    field = _field_scenes(held_out, validation, incumbent, seed)
    base = partial(load_scenes, validation, progress)
    scores = export_bundle(
        network, manifest.imgsz, workspace.file("candidate"), base, manifest.names, field, incumbent.sha256
    )
    before = evaluate(Detector.load(incumbent.folder), field, manifest.names)
    return judge(
        Evidence(
            held_out_samples=len(held_out),
            base_map_published=evaluate(Detector.load(workspace.file("baseline")), base(), manifest.names).map50_95,
            base_map_candidate=scores[0].map50_95,
            field_map_incumbent=before.map50_95,
            field_map_candidate=scores[1].map50_95,
            field_exact_incumbent=before.exact_frames,
            field_exact_candidate=scores[1].exact_frames,
        )
    )


def _pieces(workspace: Workspace, incumbent: Bundle) -> tuple[list[FieldPiece], list[FieldPiece]]:
    """Those to train on, and those held out."""
    manifest, samples = incumbent.manifest, workspace.samples()
    usable = [sample for sample in samples if not sample.label.name or sample.label.name in manifest.names]
    if len(usable) < len(samples):
        log.warning("Left out %d samples of classes that this version lacks.", len(samples) - len(usable))
    taught, held_out = (
        [
            to_piece(sample, manifest.names, manifest.imgsz, manifest.stride)
            for sample in usable
            if sample.held_out == side
        ]
        for side in (False, True)
    )
    if not taught or len(held_out) < LEAST_HELD_OUT:
        raise StateError(
            f"Not enough evidence yet: {len(taught)} labelled samples to train on and {len(held_out)} held out, "
            f"of the {LEAST_HELD_OUT} that the gate needs. A fifth of all samples are held out; label more."
        )
    return taught, held_out


def _field_scenes(held_out: list[FieldPiece], validation: list[Example], incumbent: Bundle, seed: int) -> list[Scene]:
    """Scenes of held-out samples. Only where those hold few checked products are validation cut-outs added."""
    manifest, rng = incumbent.manifest, np.random.default_rng(seed)
    labelled = [example for example in validation if len(example.class_id)]
    library = Library(labelled[:: len(labelled) // _FILL_IMAGES + 1], manifest.imgsz, manifest.stride)
    augmenter = Augmenter(library, Augmentation(scale=0), np.ones(len(manifest.names), int), seed)
    composer = FieldComposer(held_out, augmenter, seed)
    fill = sum(not item.piece.rough for item in composer.products) < LEAST_HELD_OUT
    return [composer.plain_scene(rng, fill) for _ in range(_FIELD_SCENES)]
