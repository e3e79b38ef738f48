"""Getting a release's files: only those that run here, only what changed in them, and on from where a try broke off."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path

from vendsight.core.bundle import MANIFEST, Bundle
from vendsight.core.errors import BundleError, NotFoundError, TransferError
from vendsight.core.files import sha256_file, write_atomic
from vendsight.core.patches import apply_patch
from vendsight.edge.fleet.store import BundleStore
from vendsight.protos.v1.device_pb2 import DownloadFileRequest, Release

Download = Callable[[DownloadFileRequest], Iterable[bytes]]

_MAX_MANIFEST_BYTES = 4 << 20


def fetch_bundle(release: Release, store: BundleStore, download: Download) -> Bundle:
    """The manifest now; each other file when a back end asks for it."""
    folder = store.folder(release.manifest_sha256)

    def get(name: str, sha256: str, max_bytes: int) -> None:
        if (folder / name).exists() and sha256_file(folder / name) == sha256:
            return
        earlier = [store.folder(item.manifest_sha256) / name for item in store.state.good]
        request = DownloadFileRequest(version=release.version, name=name)
        try:
            _receive(
                request, next((path for path in earlier if path.exists()), None), download, folder, sha256, max_bytes
            )
        except NotFoundError:  # the server no longer has that earlier file, or the copy here is damaged
            _receive(request, None, download, folder, sha256, max_bytes)

    get(MANIFEST, release.manifest_sha256, _MAX_MANIFEST_BYTES)
    manifest = Bundle.open(folder).manifest
    return Bundle(folder, manifest, lambda name: get(name, manifest.files[name].sha256, manifest.files[name].size))


def _receive(
    request: DownloadFileRequest, earlier: Path | None, download: Download, folder: Path, sha256: str, max_bytes: int
) -> None:
    base = earlier.read_bytes() if earlier else b""
    request.base_sha256 = hashlib.sha256(base).hexdigest() if base else ""
    partial = folder / f"{request.name}.{request.base_sha256[:12]}.patch"
    folder.mkdir(parents=True, exist_ok=True)
    if request.base_sha256 == sha256:
        write_atomic(folder / request.name, base)
        return
    with partial.open("ab", buffering=0) as file:
        request.offset = file.tell()
        for chunk in download(request):
            file.write(chunk)
            if file.tell() > 2 * max_bytes + 1024:
                break
    patch = partial.read_bytes()
    partial.unlink()
    try:
        data = apply_patch(patch, base, max_bytes)
    except BundleError:
        data = b""
    if hashlib.sha256(data).hexdigest() != sha256:
        raise TransferError(f"the downloaded {request.name} does not match its SHA-256")
    write_atomic(folder / request.name, data)
