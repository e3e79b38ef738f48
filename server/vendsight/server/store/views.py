"""New pictures of products on their way into the gallery. That takes no training, so it does not wait for a round."""

from collections.abc import Mapping

from sqlalchemy import Connection, select, update

from vendsight.core.bundle import RECOGNISER, Manifest
from vendsight.protos.v1.trainer_pb2 import Basis, PublishViewsRequest
from vendsight.server.rollout.rollouts import NEW_VIEWS, OPEN, Rollouts, is_by_a_trainer
from vendsight.server.store.basis import read_basis
from vendsight.server.store.database import Database
from vendsight.server.store.schema import products
from vendsight.server.store.versions import Versions, newest_release, read_version, require_release

_MAX_TEXT = 500


class Views:
    def __init__(self, database: Database, versions: Versions, rollouts: Rollouts) -> None:
        self._database, self._versions, self._rollouts = database, versions, rollouts

    def wanted(self) -> tuple[Basis, list[int]] | None:
        """With the samples that products were added from."""
        with self._database.read(snapshot=True) as connection:
            is_due = connection.scalar(select(products.c.id).where(products.c.wants_views).limit(1))
            if not is_due or newest_release(connection) is None or _must_wait(connection):
                return None
            lists = connection.scalars(select(products.c.samples))
            return read_basis(connection), [number for numbers in lists for number in numbers or ()]

    def publish(self, request: PublishViewsRequest) -> None:
        """If the fleet or the pictures have changed meanwhile nothing is done, and they are asked for again."""
        manifest = self._versions.read_manifest(request.manifest_sha256) if request.manifest_sha256 else b""
        with self._database.write() as connection:
            basis, parent = read_basis(connection), read_version(connection, require_release(connection).version)
            is_stale = basis.incumbent_sha256 != request.incumbent_sha256 or basis.editions != request.editions
            if is_stale or _must_wait(connection):
                return
            rollout = connection.execute(OPEN).first()
            coming = Manifest.parse(read_version(connection, rollout.version).manifest if rollout else parent.manifest)
            if manifest and not has_viewed(coming, request.editions):
                version = self._versions.add_child(connection, parent, request.manifest_sha256, manifest)
                self._rollouts.begin(connection, version, NEW_VIEWS, by_round=True)
            for name in request.needs.keys() & basis.editions.keys():
                needs = request.needs[name][:_MAX_TEXT].replace("\0", "")
                connection.execute(update(products).filter_by(class_name=name).values(needs=needs))
            connection.execute(update(products).where(products.c.wants_views).values(wants_views=False))


def has_viewed(manifest: Manifest, editions: Mapping[str, int]) -> bool:
    return RECOGNISER not in manifest.files or not manifest.not_yet_viewed(editions)


def _must_wait(connection: Connection) -> bool:
    rollout = connection.execute(OPEN).first()
    return rollout is not None and not is_by_a_trainer(rollout)
