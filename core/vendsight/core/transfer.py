"""Moving files to and from the server in chunks, checked against their hashes."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import grpc

from vendsight.core.bundle import MANIFEST, Bundle
from vendsight.core.channel import DEADLINE, TRANSFER_DEADLINE
from vendsight.core.errors import TransferError
from vendsight.core.files import read_chunks, sha256_file, sync
from vendsight.core.progress import Progress, silent
from vendsight.protos.v1 import blob_pb2
from vendsight.protos.v1.blob_pb2_grpc import BlobServiceStub

_HASHES_PER_CALL = 10_000
_STREAMS = 4


def _receive_file(chunks_from: Callable[[int], Iterable[bytes]], path: Path, sha256: str, max_bytes: int) -> None:
    """Fetch a file unless it is there. A broken download goes on where it stopped; a wrong one leaves nothing."""
    if path.exists() and sha256_file(path) == sha256:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("ab") as file:
        for chunk in chunks_from(file.tell()):
            file.write(chunk)
            if file.tell() > max_bytes:
                break
    if sha256_file(partial) != sha256:
        partial.unlink()
        raise TransferError(f"the downloaded {path.name} does not match its SHA-256")
    sync(partial)
    partial.replace(path)
    sync(path.parent)


class Blobs:
    """The server's blob store, as operators and trainers reach it."""

    MAX_BYTES = 2 << 30

    def __init__(self, channel: grpc.Channel) -> None:
        self._stub = BlobServiceStub(channel)

    def upload(self, files: dict[str, Path], progress: Progress = silent) -> None:
        """Send those of the files, given by hash, that the server lacks."""
        hashes, missing = list(files), list[str]()
        for start in range(0, len(hashes), _HASHES_PER_CALL):
            request = blob_pb2.FindMissingBlobsRequest(sha256=hashes[start : start + _HASHES_PER_CALL])
            missing += self._stub.FindMissingBlobs(request, timeout=DEADLINE).sha256

        def send(sha256: str) -> None:
            chunks = (blob_pb2.UploadBlobRequest(chunk=chunk) for chunk in read_chunks(files[sha256]))
            self._stub.UploadBlob(chain([blob_pb2.UploadBlobRequest(sha256=sha256)], chunks), timeout=TRANSFER_DEADLINE)

        _in_parallel(send, missing, progress, "Uploading")

    def download(self, files: dict[Path, str], progress: Progress = silent) -> None:
        def fetch(path: Path) -> None:
            def chunks_from(offset: int) -> Iterator[bytes]:
                request = blob_pb2.DownloadBlobRequest(sha256=files[path], offset=offset)
                return (reply.chunk for reply in self._stub.DownloadBlob(request, timeout=TRANSFER_DEADLINE))

            _receive_file(chunks_from, path, files[path], self.MAX_BYTES)

        _in_parallel(fetch, list(files), progress, "Downloading")

    def upload_bundle(self, bundle: Bundle) -> str:
        files = {bundle.manifest.files[name].sha256: bundle.verified(name) for name in bundle.manifest.files}
        self.upload(files | {bundle.sha256: bundle.folder / MANIFEST})
        return bundle.sha256

    def download_bundle(self, manifest_sha256: str, folder: Path) -> Bundle:
        self.download({folder / MANIFEST: manifest_sha256})
        bundle = Bundle.open(folder)
        self.download({folder / name: entry.sha256 for name, entry in bundle.manifest.files.items()})
        return bundle


def _in_parallel(work: Callable[..., None], items: list[str] | list[Path], progress: Progress, task: str) -> None:
    pool = ThreadPoolExecutor(_STREAMS)
    try:
        for done, _ in enumerate(pool.map(work, items), 1):
            progress(task, done, len(items))
    finally:
        pool.shutdown(cancel_futures=True)
