"""The folder in which a job's inputs and results pass between the worker and the process that does it."""

import logging
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from google.protobuf.message import Message

from vendsight.core.errors import InputError
from vendsight.core.images import decode_image
from vendsight.core.progress import Progress
from vendsight.core.transfer import Blobs
from vendsight.protos.v1.blob_pb2 import BaseDataset, BaseImage
from vendsight.protos.v1.sample_pb2 import StoredSample
from vendsight.protos.v1.trainer_pb2 import Assignment, FetchSamplesResponse, Lesson

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)

_MAX_REPLAYED = 2000  # base images in one job: more than its steps can show


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def images(self) -> Path:
        """Kept from job to job."""
        return self.root / "images"

    def file(self, name: str) -> Path:
        return self.root / "job" / name

    def fill(self, order: Assignment | Lesson, samples: list[StoredSample], blobs: Blobs, progress: Progress) -> None:
        self.clear()
        basis = order.basis
        blobs.download_bundle(basis.incumbent_sha256, self.file("incumbent"))
        if isinstance(order, Assignment):
            blobs.download_bundle(basis.baseline_sha256, self.file("baseline"))
        blobs.download({self.file("dataset"): basis.dataset_sha256})
        dataset, photos = self.read("dataset", BaseDataset), [photo.image for photo in basis.photos]
        known = {image.sha256 for image in (*dataset.train, *dataset.val, *photos)}
        for stale in (path for path in self.images.glob("*") if path.stem not in known):
            stale.unlink()
        train = _to_replay(list(dataset.train), order.seed if isinstance(order, Assignment) else 0)
        blobs.download({self.images / item.sha256: item.sha256 for item in (*train, *dataset.val, *photos)}, progress)
        self.write("dataset", BaseDataset(names=dataset.names, train=train, val=dataset.val))
        self.write("order", order)
        self.write("samples", FetchSamplesResponse(samples=samples))

    def clear(self) -> None:
        shutil.rmtree(self.root / "job", ignore_errors=True)

    def read(self, name: str, kind: type[M]) -> M:
        return kind.FromString(self.file(name).read_bytes())

    def write(self, name: str, message: Message) -> None:
        self.file(name).write_bytes(message.SerializeToString())

    def samples(self) -> list[StoredSample]:
        return that_decode(self.read("samples", FetchSamplesResponse).samples)


def that_decode(samples: Iterable[StoredSample]) -> list[StoredSample]:
    return list(filter(_decodes, samples))


def _decodes(stored: StoredSample) -> bool:
    try:
        decode_image(stored.sample.jpeg, f"sample {stored.number}")
    except InputError as error:
        log.warning("Left out %s", error)
        return False
    return True


def _to_replay(images: list[BaseImage], seed: int) -> list[BaseImage]:
    """All of a small dataset; of a large one a draw that favours images of rare classes."""
    if len(images) <= _MAX_REPLAYED:
        return images
    counts = np.bincount([class_id for image in images for class_id in image.class_ids])
    odds = 1 / np.array([counts[list(image.class_ids)].min(initial=counts.max()) for image in images])
    drawn = np.random.default_rng(seed).choice(len(images), _MAX_REPLAYED, replace=False, p=odds / odds.sum())
    return [images[index] for index in sorted(drawn)]
