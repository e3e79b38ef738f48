"""Versions, and the releases that tell the fleet which to run."""

import time
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from sqlalchemy import Connection, Row, insert, select

from vendsight.core.bundle import EDGE_FILES, MANIFEST, Manifest
from vendsight.core.errors import InputError, NotFoundError, StateError
from vendsight.core.releases import sign_release
from vendsight.protos.v1.blob_pb2 import BaseDataset
from vendsight.protos.v1.device_pb2 import Release, SignedRelease
from vendsight.protos.v1.operator_pb2 import ListVersionsResponse, Version
from vendsight.server.authority import Authority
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


class Versions:
    def __init__(self, database: Database, blobs: BlobFolder, authority: Authority) -> None:
        self._database, self._blobs, self._authority = database, blobs, authority

    def publish(self, manifest_sha256: str, dataset_sha256: str, author: str) -> int:
        manifest = self._read_manifest(manifest_sha256)[1]
        self._check_dataset(dataset_sha256, manifest)
        lineage = {"baseline_sha256": manifest_sha256, "dataset_sha256": dataset_sha256, "parent": None}
        with self._database.write() as connection:
            same = select(versions.c.number).filter_by(manifest_sha256=manifest_sha256, **lineage)
            number = connection.scalar(same) or self.add(connection, manifest_sha256, **lineage)
            register_classes(connection, manifest.names)
            self.release(connection, number, author)
        return number

    def promote(self, number: int, author: str) -> None:
        with self._database.write() as connection:
            self.release(connection, number, author)

    def roll_back(self, author: str) -> int:
        with self._database.write() as connection:
            current = require_release(connection)
            earlier = connection.execute(select(releases).where(releases.c.sequence == current.fallback)).first()
            if earlier is None:
                raise StateError(f"nothing ran before version {current.version}")
            self._sign(connection, current.sequence + 1, earlier.version, earlier.fallback, author)
        return earlier.version

    def add(self, connection: Connection, manifest_sha256: str, **lineage: Any) -> int:
        row = {"manifest_sha256": manifest_sha256, "manifest": self._read_manifest(manifest_sha256)[0], **lineage}
        adding = insert(versions).values(**row, created_at=time.time())
        return connection.execute(adding.returning(versions.c.number)).scalar_one()

    def release(self, connection: Connection, number: int, author: str) -> None:
        current = newest_release(connection)
        if current is None:
            self._sign(connection, 1, number, None, author)
        else:  # Releasing the current version again makes devices that refused it try once more.
            fallback = current.fallback if current.version == number else current.sequence
            self._sign(connection, current.sequence + 1, number, fallback, author)

    def desired(self) -> SignedRelease | None:
        with self._database.read() as connection:
            release = newest_release(connection)
        return None if release is None else SignedRelease.FromString(release.signed)

    def edge_file(self, number: int, name: str) -> Path:
        """Devices get what they run and no more: no training weights, and no candidate that was never released."""
        with self._database.read() as connection:
            version = read_version(connection, number)
            released = connection.scalar(select(releases.c.sequence).where(releases.c.version == number))
        files = Manifest.parse(version.manifest).files
        if not released or name not in (MANIFEST, *(files.keys() & EDGE_FILES)):
            raise NotFoundError(f"version {number} has no such file for devices")
        return self._blobs.path(version.manifest_sha256 if name == MANIFEST else files[name].sha256)

    def page(self, token: str) -> ListVersionsResponse:
        with self._database.read() as connection:
            rows, next_token = read_page(connection, select(versions), versions.c.number, token)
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
                )
            )
        return ListVersionsResponse(versions=listed, next_page_token=next_token)

    def _sign(self, connection: Connection, sequence: int, number: int, fallback: int | None, author: str) -> None:
        order = Release(
            sequence=sequence, version=number, manifest_sha256=read_version(connection, number).manifest_sha256
        )
        signed = sign_release(order, self._authority.release_key).SerializeToString()
        row = {"sequence": sequence, "version": number, "signed": signed, "fallback": fallback, "author": author}
        connection.execute(insert(releases).values(**row, created_at=time.time()))

    def _read_manifest(self, sha256: str) -> tuple[bytes, Manifest]:
        """A manifest all of whose files are here."""
        path = self._blobs.path(sha256)
        if path.stat().st_size > _MAX_MANIFEST_BYTES:
            raise InputError(f"a manifest may hold at most {_MAX_MANIFEST_BYTES >> 20} MiB")
        manifest = Manifest.parse(data := path.read_bytes())
        for name, entry in manifest.files.items():
            if self._blobs.path(entry.sha256).stat().st_size != entry.size:
                raise InputError(f"{name} is not the size that the manifest gives")
        return data, manifest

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
            self._blobs.path(image.sha256)
