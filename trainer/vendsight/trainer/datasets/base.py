"""The base dataset on its way to the server and back."""

import logging
import tempfile
from pathlib import Path

import numpy as np

from vendsight.core import boxes
from vendsight.core.errors import InputError
from vendsight.core.files import sha256_file
from vendsight.core.progress import Progress, silent
from vendsight.core.threads import map_ahead
from vendsight.core.transfer import Blobs
from vendsight.protos.v1.blob_pb2 import BaseDataset, BaseImage
from vendsight.trainer.datasets.dataset import FRACTIONS, Dataset, Example

log = logging.getLogger(__name__)


def upload_base(blobs: Blobs, dataset: Dataset, names: list[str], progress: Progress = silent) -> str:
    """Send the images and their labels, under the bundle's class ids. Returns the hash of the labels' blob."""
    dataset = dataset.matched_to(names)
    training, validation = dataset.train_and_val()
    examples = training + validation
    used = {dataset.names[class_id] for example in examples for class_id in example.class_id}
    if unknown := sorted(used - set(names)):
        raise InputError(f"{dataset.source} has classes that the bundle lacks: {', '.join(unknown[:10])}")
    if absent := [name for name in names if name not in used]:
        log.warning(
            "%s never shows %s, so rounds cannot keep those from being forgotten.", dataset.source, ", ".join(absent)
        )
    images = []
    for image in map_ahead(describe, examples):
        images.append(image)
        progress("Checking images", len(images), len(examples))
    index = BaseDataset(names=names, train=images[: len(training)], val=images[len(training) :])
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "index"
        path.write_bytes(index.SerializeToString())
        sha256 = sha256_file(path)
        files = {image.sha256: example.path for image, example in zip(images, examples, strict=True)}
        blobs.upload(files | {sha256: path}, progress)
    return sha256


def examples_in(folder: Path, images: list[BaseImage]) -> list[Example]:
    """The images as examples, once they lie in `folder` under their hashes."""
    return [
        Example(
            folder / image.sha256,
            np.array(image.xyxy, np.float32).reshape(-1, 4),
            np.array(image.class_ids, np.int64),
            FRACTIONS,
        )
        for image in images
    ]


def describe(example: Example) -> BaseImage:
    scene = example.load()  # a damaged image must fail here, not in every round
    xyxy = boxes.scale(scene.xyxy, scene.size, FRACTIONS)
    return BaseImage(sha256=sha256_file(example.path), class_ids=scene.class_id.tolist(), xyxy=xyxy.ravel().tolist())
