"""Adding INT8 forms to a bundle, where they prove as accurate as its model."""

import logging
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from vendsight.core.arrays import Image
from vendsight.core.backends.choice import KINDS, installed
from vendsight.core.bundle import INT8_FILES, Bundle, FileEntry
from vendsight.core.detector import Detector
from vendsight.core.errors import BundleError
from vendsight.core.progress import Progress, silent
from vendsight.trainer.evaluation.scoring import Evaluation, evaluate
from vendsight.trainer.models.quantise import MANNERS, write_int8
from vendsight.trainer.scenes.lighting import relight
from vendsight.trainer.scenes.scene import Scene

log = logging.getLogger(__name__)

MAP_ALLOWANCE = 0.005
_EXACT_ALLOWANCE = 0.02  # or one frame
_CALIBRATION = 12  # images of each set
_SEARCHED = 96

Scenes = Callable[[], Iterable[Scene]]


def add_int8(folder: Path, sets: Sequence[Scenes], names: list[str], progress: Progress = silent) -> None:
    """Calibrate on a few pictures of each set, and keep a form only if it matches the model on every set."""
    exact = Detector.load(folder, "cpu")
    manifest, inputs = exact.manifest, _calibration_inputs(exact, sets)
    wanted = [evaluate(exact, scenes(), names) for scenes in sets]
    for done, file in enumerate(INT8_FILES):
        progress("Quantising", done, len(INT8_FILES))
        backend = next(name for name, kind in KINDS.items() if kind.file == file)
        for manner in MANNERS[file]:
            write_int8(folder, file, inputs, manner)
            trial = Bundle(
                folder, manifest.model_copy(update={"files": manifest.files | {file: FileEntry.of(folder / file)}})
            )
            if not (fault := _fault(trial, backend, sets, wanted, names)):
                manifest = trial.manifest
                break
        else:
            log.info("No %s form is shipped: %s.", backend, fault)
            (folder / file).unlink()
    manifest.save(folder)


def _calibration_inputs(detector: Detector, sets: Sequence[Scenes]) -> list[Image]:
    """Half are relit, so that the ranges leave room for a cabinet's own light."""
    rng, inputs = np.random.default_rng(0), []
    for scenes in sets:
        images = [detector.letterbox(scene.size).apply(scene.image) for scene in islice(scenes(), _SEARCHED)]
        inputs += images[:: -(-len(images) // _CALIBRATION)]
    return [relight(image, rng, 1) if number % 2 else image for number, image in enumerate(inputs)]


def _fault(bundle: Bundle, backend: str, sets: Sequence[Scenes], wanted: list[Evaluation], names: list[str]) -> str:
    if backend not in installed(bundle):
        return "its runtime is not installed here, so it cannot be checked"
    try:
        detector = Detector.load(bundle, backend)
    except BundleError as error:
        return str(error)
    for scenes, exact in zip(sets, wanted, strict=True):
        got = evaluate(detector, scenes(), names)
        if got.map50_95 < exact.map50_95 - MAP_ALLOWANCE:
            return f"mAP50-95 falls from {exact.map50_95:.3f} to {got.map50_95:.3f}"
        if got.exact_frames < exact.exact_frames - max(_EXACT_ALLOWANCE, 1.01 / got.images):
            return f"exact frames fall from {exact.exact_frames:.0%} to {got.exact_frames:.0%}"
    return ""
