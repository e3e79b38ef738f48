"""`train`: from a dataset to a bundle, by base training, the weak-class stage, thresholds and export."""

import copy
import hashlib
import logging
import shutil
import tempfile
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from vendsight.core.bundle import MANIFEST, check_output
from vendsight.core.errors import InputError
from vendsight.core.files import sha256_file
from vendsight.core.progress import Progress, silent
from vendsight.trainer.datasets.dataset import Dataset, Example
from vendsight.trainer.evaluation.scoring import Evaluation, load_scenes, weakest_first
from vendsight.trainer.models import architecture, checkpoint
from vendsight.trainer.models.export import check_imgsz, export_bundle
from vendsight.trainer.models.network import Network
from vendsight.trainer.scenes import weak
from vendsight.trainer.scenes.augment import Augmenter
from vendsight.trainer.scenes.library import Library
from vendsight.trainer.training import recipes
from vendsight.trainer.training.batches import Epochs
from vendsight.trainer.training.hardware import joined_ranks
from vendsight.trainer.training.loop import fit

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    arch: str | None = None  # that of `weights` if they are given, else the default
    weights: Path | None = None  # a checkpoint or a bundle
    from_scratch: bool = False
    imgsz: int = 640
    recipe: str = "default"
    weak_recipe: str = "default"  # or "none"
    epochs: int | None = None
    batch: int | None = None  # for each rank
    seed: int = 0

    def base_recipe(self) -> recipes.Recipe:
        recipe = recipes.pick(recipes.BASE, self.recipe)
        epochs = recipe.epochs if self.epochs is None else self.epochs
        plain = round(recipe.plain_epochs * epochs / recipe.epochs)
        return replace(recipe, epochs=epochs, plain_epochs=plain, batch=self.batch or recipe.batch)

    def weak_stage(self) -> recipes.Recipe | None:
        if self.weak_recipe == "none":
            return None
        recipe = recipes.pick(recipes.WEAK_STAGE, self.weak_recipe)
        return replace(recipe, batch=self.batch or recipe.batch)

    def fingerprint(self, dataset: Dataset) -> str:
        """Changes with anything that would make a saved run the wrong one to go on from."""
        digest = hashlib.sha256(repr((replace(self, weights=None), self.base_recipe(), dataset.names)).encode())
        if self.weights and self.weights.exists():
            digest.update(sha256_file(self.weights / MANIFEST if self.weights.is_dir() else self.weights).encode())
        for example in (example for examples in dataset.splits.values() for example in examples):
            digest.update(repr((example.path.name, example.path.stat().st_size)).encode())
            digest.update(example.xyxy.tobytes() + example.class_id.tobytes())
        return digest.hexdigest()[:12]


def train(dataset: Dataset, plan: Plan, output: Path, progress: Progress = silent) -> Evaluation | None:
    """The bundle's score on validation; None on every rank but the first. Run again to resume."""
    base, stage = plan.base_recipe(), plan.weak_stage()
    check_output(output)
    training, validation = dataset.train_and_val()
    _check_labelled(dataset, training, validation)
    saves = output.resolve().with_name(f".{output.resolve().name}.resume-{plan.fingerprint(dataset)}")
    with joined_ranks() as hardware, tempfile.TemporaryDirectory() as scratch:
        leads = hardware.rank == 0
        progress = progress if leads else silent
        network = _starting_network(plan, dataset.names)
        check_imgsz(plan.imgsz, max(network.strides))
        for _ in load_scenes(validation, progress, "Checking validation images"):
            pass  # a damaged one should stop the run now, not after it
        library = Library(training, plan.imgsz, max(network.strides), progress)
        export = partial(
            export_bundle, imgsz=plan.imgsz, validation=partial(load_scenes, validation, progress), names=dataset.names
        )
        saves.mkdir(parents=True, exist_ok=True)  # marks the run as unfinished, even before its first save
        log.info("Training %s on %s.", network.architecture.name, hardware)
        if base.epochs:
            augmenter = Augmenter(library, base.augmentation, np.ones(len(dataset.names), int), plan.seed)
            fit(network, Epochs(augmenter, base, plan.seed), base, progress, "Training", saves / "base.pt")
        evaluation = export(network, folder=Path(scratch) / "base")[0] if leads else None

        weak_classes = hardware.from_leader(weakest_first(evaluation) if evaluation else [])
        if stage and weak_classes:
            log.info("Weak classes: %s.", ", ".join(weak_classes))
            tuned = _weak_stage(network, library, stage, weak_classes, plan.seed, progress, saves / "weak.pt")
            if evaluation:
                before, after = evaluation.map50_95, export(tuned, folder=Path(scratch) / "tuned")[0].map50_95
                log.info("The weak-class stage took mAP50-95 from %.3f to %.3f.", before, after)
                network = tuned if after >= before else network
        evaluation = export(network, folder=output, int8=True)[0] if leads else None
    if leads:
        shutil.rmtree(saves, ignore_errors=True)
    return evaluation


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
    wanted = source.architecture if source and not plan.arch else architecture.named(plan.arch or architecture.DEFAULT)
    if source is None and not plan.from_scratch:
        source = checkpoint.from_any(checkpoint.download_pretrained(wanted))
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(plan.seed)
        network = Network(wanted, names)
    if source is not None:
        log.info("Carried over %.0f%% of the weights.", 100 * checkpoint.carry_over(source, network))
    return network
