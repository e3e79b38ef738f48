"""`train`: from a dataset to a bundle, by base training, the weak-class stage, the recogniser and export."""

import copy
import logging
import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from vendsight.core.bundle import check_output
from vendsight.core.detector import Detector
from vendsight.core.errors import InputError, StateError
from vendsight.core.progress import Progress, silent
from vendsight.trainer.datasets.dataset import Dataset, Example
from vendsight.trainer.evaluation.matching import Outcome
from vendsight.trainer.evaluation.scoring import Evaluation, load_scenes, weakest_first
from vendsight.trainer.evaluation.unseen import Unseen, poses_to_hold_out, with_unseen
from vendsight.trainer.models import architecture, checkpoint, mobile
from vendsight.trainer.models.export import check_imgsz, export_bundle
from vendsight.trainer.models.network import Network
from vendsight.trainer.recognition.calibration import detector_confidence
from vendsight.trainer.recognition.naming import Naming
from vendsight.trainer.scenes import weak
from vendsight.trainer.scenes.augment import Augmenter
from vendsight.trainer.scenes.library import Library
from vendsight.trainer.training import recipes
from vendsight.trainer.training.batches import Epochs
from vendsight.trainer.training.hardware import joined_ranks
from vendsight.trainer.training.loop import fit
from vendsight.trainer.training.plan import Plan

log = logging.getLogger(__name__)

_LEAST_UNSEEN = 0.5  # of validation's boxes; with fewer, poses are held out of training in their place
_HELD_OUT_FOR = 0.5  # of the epochs


def train(dataset: Dataset, plan: Plan, output: Path, progress: Progress = silent) -> Evaluation | None:
    """The bundle's score on validation; None on every rank but the first. Run again to resume."""
    check_output(output)
    training, validation = dataset.train_and_val()
    _check_labelled(dataset, training, validation)
    base, stage, imgsz = plan.base_recipe(len(training)), plan.weak_stage(), plan.input_size(training)
    saves = output.resolve().with_name(f".{output.resolve().name}.resume-{plan.fingerprint(dataset)}")
    with joined_ranks() as hardware, tempfile.TemporaryDirectory() as scratch:
        leads = hardware.rank == 0
        progress = progress if leads else silent
        network = _starting_network(plan, dataset.names)
        check_imgsz(imgsz, max(network.strides))
        library = Library(training, imgsz, max(network.strides), progress)
        library.keeps_sharp = base.augmentation.crowded
        unseen = Unseen.in_validation(library, validation, load_scenes(validation, progress, "Checking validation"))
        export = partial(
            export_bundle, imgsz=imgsz, validation=partial(load_scenes, validation, progress), names=dataset.names
        )
        saves.mkdir(parents=True, exist_ok=True)  # marks the run as unfinished, even before its first save
        log.info("Training %s at %d px on %s.", network.architecture.name, imgsz, hardware)

        def learn(library: Library, recipe: recipes.Recipe, task: str, seed: int) -> None:
            augmenter = Augmenter(library, recipe.augmentation, np.ones(len(dataset.names), int), seed)
            fit(network, Epochs(augmenter, recipe, seed), recipe, progress, task, saves / f"base-{seed}.pt")

        held_out, outcomes = _poses_to_hold_out(library, unseen, base, plan.seed), list[Outcome]()
        if held_out:
            first = replace(base, epochs=int(_HELD_OUT_FOR * base.epochs), plain_epochs=0)
            learn(library.without(held_out), first, "Training without some poses", plan.seed + 2)
            if leads:
                export(network, folder=Path(scratch) / "first")
                outcomes = Unseen.held_out(library, held_out).outcomes(Detector.load(Path(scratch) / "first", "cpu"))
            base = replace(base, epochs=base.epochs - first.epochs, rate=0.7 * base.rate)
        if base.epochs:
            learn(library, base, "Training", plan.seed)
        evaluation = export(network, folder=Path(scratch) / "base")[0] if leads else None

        weak_classes = hardware.from_leader(weakest_first(evaluation) if evaluation else [])
        if stage and weak_classes:
            log.info("Weak classes: %s.", ", ".join(weak_classes))
            tuned = _weak_stage(network, library, stage, weak_classes, plan.seed, progress, saves / "weak.pt")
            if evaluation:
                before, after = evaluation.map50_95, export(tuned, folder=Path(scratch) / "tuned")[0].map50_95
                log.info("The weak-class stage took mAP50-95 from %.3f to %.3f.", before, after)
                network = tuned if after >= before else network
        if not leads:
            return None
        naming = Naming.learn(library, dataset.names, plan.recogniser, progress)
        naming = replace(naming, least_confidence=detector_confidence(outcomes) if outcomes else 0)
        evaluation = export(network, folder=output, int8=True, naming=naming)[0]
        outcomes = outcomes or unseen.outcomes(Detector.load(output, "cpu"))
    shutil.rmtree(saves, ignore_errors=True)
    return with_unseen(evaluation, unseen, outcomes, dataset.names, held_out=bool(held_out))


def _poses_to_hold_out(library: Library, unseen: Unseen, recipe: recipes.Recipe, seed: int) -> set[int]:
    if unseen.share >= _LEAST_UNSEEN:
        return set()
    log.warning(
        "%.0f%% of validation's boxes repeat a product that training shows in the same place.", 100 - 100 * unseen.share
    )
    poses = poses_to_hold_out(library, seed) if recipe.epochs > 1 else set()
    if poses:
        log.info(
            "So %d poses are held out for the first half of the training, and the model is scored on them.", len(poses)
        )
    return poses


def _weak_stage(
    network: Network,
    library: Library,
    recipe: recipes.Recipe,
    weak_classes: list[str],
    seed: int,
    progress: Progress,
    save: Path,
) -> Network:
    augmenter = Augmenter(library, recipe.augmentation, weak.multipliers(network.names, weak_classes), seed)
    if not recipe.favours_weak:
        augmenter.multiplier = np.ones_like(augmenter.multiplier)
        augmenter.entries = [(number % len(library.examples), 0) for number in range(len(augmenter.entries))]
    tuned = copy.deepcopy(network)
    fit(tuned, Epochs(augmenter, recipe, seed + 1), recipe, progress, "Weak-class stage", save)
    return tuned


def _check_labelled(dataset: Dataset, training: list[Example], validation: list[Example]) -> None:
    for split, examples in (("train", training), ("val", validation)):
        if not any(len(example.class_id) for example in examples):
            raise InputError(f"{dataset.source}: the {split} split has no labelled box")
    seen = set(np.concatenate([example.class_id for example in training]).tolist())
    if unseen := [name for class_id, name in enumerate(dataset.names) if class_id not in seen]:
        log.warning("No training image shows %s, so the model will never find them.", ", ".join(unseen))


def _starting_network(plan: Plan, names: list[str]) -> Network:
    if plan.weights and plan.from_scratch:
        raise InputError("give --weights or --from-scratch, not both")
    source = checkpoint.from_any(plan.weights) if plan.weights else None
    usual = architecture.FROM_SCRATCH if plan.from_scratch else architecture.DEFAULT
    wanted = source.architecture if source and not plan.arch else architecture.named(plan.arch or usual)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(plan.seed)
        network = Network(wanted, names)
    if source is None and not plan.from_scratch:
        if wanted.backbone == "mobilenetv4":
            try:
                mobile.load_pretrained(network.model)
            except StateError as error:
                raise InputError(f"{error}. Give a checkpoint with --weights, or train with --from-scratch.") from None
        else:
            source = checkpoint.from_any(checkpoint.download_pretrained(wanted))
    if source is not None:
        log.info("Carried over %.0f%% of the weights.", 100 * checkpoint.carry_over(source, network))
    return network
