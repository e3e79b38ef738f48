"""Getting a release's files: only those that run here, only what changed in them, and on from where a try broke off."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from vendsight.core.bundle import MANIFEST, Bundle
from vendsight.core.errors import BundleError, NotFoundError, TransferError
from vendsight.core.files import sha256_file, write_atomic
from vendsight.core.patches import apply_patch
from vendsight.edge.fleet.store import BundleStore
from vendsight.edge.storage.disk import Disk
from vendsight.protos.v1.device_pb2 import DownloadFileRequest, Release

Download = Callable[[DownloadFileRequest], Iterable[bytes]]

_MAX_MANIFEST_BYTES = 4 << 20


def fetch_bundle(release: Release, store: BundleStore, download: Download, disk: Disk) -> Bundle:
    """The manifest now; each other file when a back end asks for it."""
    folder = store.folder(release.manifest_sha256)

    def get(name: str, sha256: str, max_bytes: int) -> None:
        if (folder / name).exists() and sha256_file(folder / name) == sha256:
            return
        earlier = [store.folder(item.manifest_sha256) / name for item in store.state.good]
        request = DownloadFileRequest(version=release.version, name=name)
        if name != MANIFEST:  # before any data is spent on it: room for the file, and for the patch that makes it
            disk.require_room(2 * max_bytes)
        receive = partial(_receive, request, within_room, folder, sha256, max_bytes)
        try:
            receive(next((path for path in earlier if path.exists()), None))
        except NotFoundError:  # the server no longer has that earlier file, or the copy here is damaged
            receive(None)

    def within_room(request: DownloadFileRequest) -> Iterator[bytes]:
        for chunk in download(request):
            disk.require_room(len(chunk))
            yield chunk

    get(MANIFEST, release.manifest_sha256, _MAX_MANIFEST_BYTES)
    manifest = Bundle.open(folder).manifest
    return Bundle(folder, manifest, lambda name: get(name, manifest.files[name].sha256, manifest.files[name].size))


def _receive(
    request: DownloadFileRequest, download: Download, folder: Path, sha256: str, max_bytes: int, earlier: Path | None
) -> None:
    base = earlier.read_bytes() if earlier else b""
    request.base_sha256 = hashlib.sha256(base).hexdigest() if base else ""
    patch_file = folder / f"{request.name}.{request.base_sha256[:12]}.patch"
    folder.mkdir(parents=True, exist_ok=True)
    if request.base_sha256 == sha256:
        write_atomic(folder / request.name, base)
        return
    try:
        with patch_file.open("ab") as file:
            request.offset = file.tell()
            for chunk in download(request):
                file.write(chunk)
                if file.tell() > 2 * max_bytes + 1024:
                    break
    except OSError:  # a broken link leaves it to go on from, but a full disk needs the space
        patch_file.unlink(missing_ok=True)
        raise
    patch = patch_file.read_bytes()
    patch_file.unlink()
    try:
        data = apply_patch(patch, base, max_bytes)
    except BundleError:
        data = b""
    if hashlib.sha256(data).hexdigest() != sha256:
        raise TransferError(f"the downloaded {request.name} does not match its SHA-256")
    write_atomic(folder / request.name, data)
