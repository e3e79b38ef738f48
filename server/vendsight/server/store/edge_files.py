"""Files for devices, each as a patch against the one that the device holds."""

import threading
from pathlib import Path

from sqlalchemy import insert, select

from vendsight.core.bundle import EDGE_FILES, MANIFEST, Manifest
from vendsight.core.errors import NotFoundError
from vendsight.core.patches import make_patch
from vendsight.protos.v1.device_pb2 import DownloadFileRequest
from vendsight.server.store.blobs import BlobFolder
from vendsight.server.store.database import Database
from vendsight.server.store.schema import patches, versions


class EdgeFiles:
    def __init__(self, database: Database, blobs: BlobFolder) -> None:
        self._database, self._blobs = database, blobs
        self._making = threading.Lock()  # a whole fleet asks for the same patch at once

    def patch(self, request: DownloadFileRequest) -> Path:
        """Devices get what they run and no more: no training weights, and no candidate that was never sent out."""
        with self._database.read() as connection:
            offered = connection.execute(select(versions).where(versions.c.offered, ~versions.c.pruned))
            hashes = {row.number: _hash_of(request.name, row.manifest, row.manifest_sha256) for row in offered}
        if not (target := hashes.get(request.version)) or request.base_sha256 not in ("", *hashes.values()):
            raise NotFoundError(f"the server has no such file of version {request.version} for devices")
        key = {"target": target, "base": request.base_sha256}
        if not (known := self._stored(key)):
            with self._making:
                known = self._stored(key) or self._make(key)
        return self._blobs.path(known)

    def _stored(self, key: dict[str, str]) -> str | None:
        with self._database.read() as connection:
            return connection.scalar(select(patches.c.sha256).filter_by(**key))

    def _make(self, key: dict[str, str]) -> str:
        target, base = (self._blobs.path(sha256).read_bytes() if sha256 else b"" for sha256 in key.values())
        made = self._blobs.add(make_patch(target, base))
        # The first one stored stands, so that a download can go on at any replica.
        with self._database.write() as connection:
            if not (first := connection.scalar(select(patches.c.sha256).filter_by(**key))):
                connection.execute(insert(patches).values(**key, sha256=made))
        return first or made


def _hash_of(name: str, manifest: bytes, manifest_sha256: str) -> str | None:
    if name == MANIFEST:
        return manifest_sha256
    entry = Manifest.parse(manifest).files.get(name) if name in EDGE_FILES else None
    return entry.sha256 if entry else None
