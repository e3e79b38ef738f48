"""The folder in which a round's inputs and results pass between the worker and the tuning process."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from vendsight.core.progress import Progress
from vendsight.core.transfer import Blobs
from vendsight.protos.v1.blob_pb2 import BaseDataset, BaseImage
from vendsight.protos.v1.sample_pb2 import StoredSample
from vendsight.protos.v1.trainer_pb2 import Assignment, FetchSamplesResponse, Verdict

_MAX_REPLAYED = 2000  # base images in one round: more than its steps can show


@dataclass(frozen=True)
class Workspace:
    root: Path

    @property
    def images(self) -> Path:
        """Kept from round to round."""
        return self.root / "images"

    def file(self, name: str) -> Path:
        return self.root / "round" / name

    def fill(self, assignment: Assignment, samples: list[StoredSample], blobs: Blobs, progress: Progress) -> None:
        self.clear()
        blobs.download_bundle(assignment.incumbent_sha256, self.file("incumbent"))
        blobs.download_bundle(assignment.baseline_sha256, self.file("baseline"))
        blobs.download({self.file("dataset"): assignment.dataset_sha256})
        dataset = self.dataset()
        known = {image.sha256 for image in (*dataset.train, *dataset.val)}
        for stale in (path for path in self.images.glob("*") if path.stem not in known):
            stale.unlink()
        chosen = BaseDataset(
            names=dataset.names, train=_to_replay(list(dataset.train), assignment.seed), val=dataset.val
        )
        blobs.download({self.images / image.sha256: image.sha256 for image in (*chosen.train, *chosen.val)}, progress)
        self.file("dataset").write_bytes(chosen.SerializeToString())
        self.file("assignment").write_bytes(assignment.SerializeToString())
        self.file("samples").write_bytes(FetchSamplesResponse(samples=samples).SerializeToString())

    def clear(self) -> None:
        shutil.rmtree(self.root / "round", ignore_errors=True)

    def assignment(self) -> Assignment:
        return Assignment.FromString(self.file("assignment").read_bytes())

    def dataset(self) -> BaseDataset:
        return BaseDataset.FromString(self.file("dataset").read_bytes())

    def samples(self) -> list[StoredSample]:
        return list(FetchSamplesResponse.FromString(self.file("samples").read_bytes()).samples)

    def verdict(self) -> Verdict:
        return Verdict.FromString(self.file("verdict").read_bytes())


def _to_replay(images: list[BaseImage], seed: int) -> list[BaseImage]:
    """All of a small dataset; of a large one a draw that favours images of rare classes."""
    if len(images) <= _MAX_REPLAYED:
        return images
    counts = np.bincount([class_id for image in images for class_id in image.class_ids])
    odds = 1 / np.array([counts[list(image.class_ids)].min(initial=counts.max()) for image in images])
    drawn = np.random.default_rng(seed).choice(len(images), _MAX_REPLAYED, replace=False, p=odds / odds.sum())
    return [images[index] for index in sorted(drawn)]
