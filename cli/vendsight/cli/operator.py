"""The operator's side of the gRPC API, for the commands and for `simulate`."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vendsight.core.bundle import Bundle
from vendsight.core.channel import DEADLINE, TRANSFER_DEADLINE, open_channel
from vendsight.core.credentials import Credentials
from vendsight.core.errors import StateError
from vendsight.core.progress import Progress, silent
from vendsight.core.settings import default_home
from vendsight.core.transfer import Blobs
from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.protos.v1.blob_pb2 import BaseImage
from vendsight.protos.v1.operator_pb2_grpc import OperatorServiceStub
from vendsight.protos.v1.sample_pb2 import Label

_LABELS_PER_CALL = 500


def credentials_in(home: Path | None, role: str) -> Credentials:
    path = (home or default_home()) / f"{role}.json"
    if not path.exists():
        raise StateError(f"{path} does not exist. `vendsight server` writes it; --home names another folder")
    return Credentials.load(path)


@contextmanager
def connected(home: Path | None) -> Iterator["Operator"]:
    with open_channel(credentials_in(home, "operator")) as channel:
        yield Operator(OperatorServiceStub(channel), Blobs(channel))


class Operator:
    def __init__(self, stub: OperatorServiceStub, blobs: Blobs) -> None:
        self._stub, self.blobs = stub, blobs

    def call(self, method: str, timeout: float = DEADLINE, **fields: Any) -> Any:
        """Every method takes the request message that bears its name."""
        return getattr(self._stub, method)(getattr(pb, f"{method}Request")(**fields), timeout=timeout)

    def each(self, kind: str, **fields: Any) -> Iterator[Any]:
        """All `devices`, `samples` and so on, page after page."""
        token = ""
        while True:
            page = self.call(f"List{kind.capitalize()}", page_token=token, **fields)
            yield from getattr(page, kind)
            if not (token := page.next_page_token):
                return

    def publish(self, bundle: Path, data: Path, progress: Progress = silent, now: bool = False) -> int:
        from vendsight.trainer.datasets.base import upload_base
        from vendsight.trainer.datasets.reader import read_dataset

        opened = Bundle.open(bundle)
        dataset = upload_base(self.blobs, read_dataset(data), opened.manifest.names, progress)
        manifest = self.blobs.upload_bundle(opened)
        return self.call(
            "PublishVersion", TRANSFER_DEADLINE, manifest_sha256=manifest, dataset_sha256=dataset, now=now
        ).version

    def upload_photos(self, paths: list[Path], name: str, label: str | None = None) -> list[BaseImage]:
        from vendsight.trainer.datasets.base import describe
        from vendsight.trainer.datasets.photos import read_photos

        examples = read_photos(paths, name, label) if paths else []
        images = [describe(example) for example in examples]
        self.blobs.upload({image.sha256: example.path for image, example in zip(images, examples, strict=True)})
        return images

    def label(self, labels: Mapping[int, Label]) -> None:
        items = list(labels.items())
        for start in range(0, len(items), _LABELS_PER_CALL):
            self.call("LabelSamples", labels=dict(items[start : start + _LABELS_PER_CALL]))

    def follow_round(self, number: int, progress: Progress = silent) -> pb.Round:
        """Wait for a round to end."""
        while True:
            current = self.call("GetRound", number=number).round
            if current.state not in (pb.ROUND_STATE_WAITING, pb.ROUND_STATE_RUNNING):
                return current
            progress(f"Round {number}: {current.task or 'Waiting for a trainer'}", current.done, current.total)
            time.sleep(0.2)
