"""Versions: bundles that the server holds."""

import time
from typing import Any

from google.protobuf.message import DecodeError
from sqlalchemy import Connection, Row, insert, select, update

from vendsight.core.bundle import Manifest
from vendsight.core.errors import InputError, NotFoundError, StateError
from vendsight.protos.v1.blob_pb2 import BaseDataset
from vendsight.protos.v1.operator_pb2 import ListVersionsResponse, Version
from vendsight.server.store.blobs import BlobFolder
from vendsight.server.store.database import Database, read_page
from vendsight.server.store.products import register_classes
from vendsight.server.store.schema import releases, versions
from vendsight.server.store.times import timestamp

_MAX_MANIFEST_BYTES = 4 << 20


def newest_release(connection: Connection) -> Row[Any] | None:
    return connection.execute(select(releases).order_by(releases.c.sequence.desc()).limit(1)).first()


def require_release(connection: Connection) -> Row[Any]:
    if (release := newest_release(connection)) is None:
        raise StateError("no version has been published; `vendsight models publish` does that")
    return release


def read_version(connection: Connection, number: int) -> Row[Any]:
    if (version := connection.execute(select(versions).where(versions.c.number == number)).first()) is None:
        raise NotFoundError(f"there is no version {number}")
    return version


def offer(connection: Connection, number: int) -> None:
    """Let devices download a version."""
    if read_version(connection, number).pruned:
        raise StateError(f"the files of version {number} have been deleted by retention; publish its bundle again")
    connection.execute(update(versions).where(versions.c.number == number).values(offered=True))


class Versions:
    def __init__(self, database: Database, blobs: BlobFolder) -> None:
        self._database, self._blobs = database, blobs

    def publish(self, manifest_sha256: str, dataset_sha256: str) -> int:
        """The same bundle with the same data is the same version."""
        manifest = Manifest.parse(data := self.read_manifest(manifest_sha256))
        self._check_dataset(dataset_sha256, manifest)
        lineage = {"baseline_sha256": manifest_sha256, "dataset_sha256": dataset_sha256, "parent": None}
        with self._database.write() as connection:
            register_classes(connection, manifest.names)
            same = select(versions.c.number).filter_by(manifest_sha256=manifest_sha256, pruned=False, **lineage)
            return connection.scalar(same) or self.add(connection, manifest_sha256, data, **lineage)

    def add(self, connection: Connection, manifest_sha256: str, manifest: bytes, **lineage: Any) -> int:
        row = {"manifest_sha256": manifest_sha256, "manifest": manifest, **lineage}
        adding = insert(versions).values(**row, created_at=time.time(), offered=False, pruned=False)
        return connection.execute(adding.returning(versions.c.number)).scalar_one()

    def add_child(self, connection: Connection, parent: Row[Any], manifest_sha256: str, manifest: bytes) -> int:
        lineage = {"baseline_sha256": parent.baseline_sha256, "dataset_sha256": parent.dataset_sha256}
        return self.add(connection, manifest_sha256, manifest, parent=parent.number, **lineage)

    def page(self, token: str, newest_first: bool = False, size: int = 100) -> ListVersionsResponse:
        with self._database.read() as connection:
            rows, next_token = read_page(connection, select(versions), versions.c.number, token, newest_first, size)
            release = newest_release(connection)
        listed = []
        for row in rows:
            manifest = Manifest.parse(row.manifest)
            listed.append(
                Version(
                    number=row.number,
                    manifest_sha256=row.manifest_sha256,
                    architecture=manifest.architecture,
                    parent=row.parent,
                    current=release is not None and release.version == row.number,
                    metrics=manifest.metrics,
                    created_at=timestamp(row.created_at),
                    withdrawn=row.withdrawn,
                    weak_classes=manifest.weak_classes,
                )
            )
        return ListVersionsResponse(versions=listed, next_page_token=next_token)

    def read_manifest(self, sha256: str) -> bytes:
        """A manifest all of whose files are here. Not under the write lock, since a bucket may be slow."""
        path = self._blobs.path(sha256)
        if path.stat().st_size > _MAX_MANIFEST_BYTES:
            raise InputError(f"a manifest may hold at most {_MAX_MANIFEST_BYTES >> 20} MiB")
        manifest = Manifest.parse(data := path.read_bytes())
        for name, entry in manifest.files.items():
            if self._blobs.path(entry.sha256).stat().st_size != entry.size:
                raise InputError(f"{name} is not the size that the manifest gives")
        return data

    def _check_dataset(self, sha256: str, manifest: Manifest) -> None:
        try:
            dataset = BaseDataset.FromString(self._blobs.path(sha256).read_bytes())
        except DecodeError:
            raise InputError("the dataset's blob is not a BaseDataset message") from None
        if list(dataset.names) != manifest.names:
            raise InputError("the base dataset's classes must be the bundle's, in the same order")
        if not all(any(image.class_ids for image in split) for split in (dataset.train, dataset.val)):
            raise InputError("the base dataset needs labelled images for both training and validation")
        for image in (*dataset.train, *dataset.val):
            if not self._blobs.has(image.sha256):
                raise NotFoundError(f"the image {image.sha256} has not been uploaded")
