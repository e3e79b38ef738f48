"""Bounding what is stored.

Never removed: a version that runs, is pinned, is rolling out or is next to roll back to, with its baseline and dataset;
a labelled sample that is held out; a marked visit that nobody has settled, with its evidence; the audit log.
A visit stays as long as its newest entry on the feed.
"""

import time
from itertools import takewhile

from sqlalchemy import ColumnElement, Connection, delete, exists, func, select, update

from vendsight.core.bundle import Manifest
from vendsight.protos.v1.blob_pb2 import BaseDataset
from vendsight.protos.v1.device_pb2 import DeviceStatus
from vendsight.protos.v1.trainer_pb2 import Verdict
from vendsight.server.store import schema as tables
from vendsight.server.store.blobs import BlobFolder
from vendsight.server.store.facts import read_fact, write_fact
from vendsight.server.store.home import Home
from vendsight.server.store.schema import feed, samples, versions, visits
from vendsight.server.store.versions import newest_release

_BATCH = 2000  # rows in one transaction, so that uploads never wait long
_ROLLBACKS_KEPT = 3
_DAY = 86400
_LONGEST_STEP = 2 * 3600  # twice the time between runs


def apply_retention(home: Home, blob_grace_seconds: float = _DAY) -> None:
    """Young blobs are left alone, since a version's files arrive before the version."""
    rules, now = home.settings.retention, _steady_now(home)
    _prune_feed(home, now - _DAY * rules.visit_days)
    _delete_visits(home, now - _DAY * rules.visit_days)
    _delete_samples(
        home, samples.c.label.is_(None) & (samples.c.received_at < now - _DAY * rules.unlabelled_days), 2**62
    )
    for expendable in (~samples.c.teaches, ~samples.c.held_out & ~samples.c.reviewed, ~samples.c.held_out):
        with home.database.read() as connection:
            excess = connection.execute(select(func.count()).select_from(samples)).scalar_one() - rules.max_samples
        _delete_samples(home, expendable, excess)
    with home.database.write() as connection:
        newest = connection.scalars(select(versions.c.number).order_by(versions.c.number.desc()).limit(rules.versions))
        connection.execute(
            update(versions).where(versions.c.number.not_in({*newest, *_live(connection)})).values(pruned=True)
        )
        for table in (tables.sessions, tables.claims):
            connection.execute(delete(table).where(table.c.expires_at < now))
    _delete_blobs(home, blob_grace_seconds)


def _steady_now(home: Home) -> float:
    """The time, except that it catches up slowly with a leap, so that a clock set years ahead deletes nothing."""
    with home.database.write() as connection:
        last = read_fact(connection, "retention").get("now") or connection.scalar(
            select(func.max(versions.c.created_at))
        )
        now = min(time.time(), (last or time.time()) + _LONGEST_STEP)
        write_fact(connection, "retention", {"now": max(now, last or 0)})
    return now


def _delete_blobs(home: Home, grace_seconds: float) -> None:
    """The bucket may be slow, so no lock is held meanwhile. It gives up if more has come to be needed."""
    with home.database.read(snapshot=True) as connection:
        users, needed = _users_of_blobs(connection), needed_blobs(connection, home.blobs)
        unneeded_patches = set(connection.scalars(select(tables.patches.c.sha256))) - needed
    with home.database.write() as connection:
        connection.execute(delete(tables.patches).where(tables.patches.c.sha256.in_(unneeded_patches)))
    for sha256, seconds in list(home.blobs.ages()):
        if sha256 not in needed and seconds >= grace_seconds:
            with home.database.read() as connection:
                if _users_of_blobs(connection) != users:
                    break
            home.blobs.delete(sha256)
    home.blobs.sweep()


def _users_of_blobs(connection: Connection) -> list[int | None]:
    return [connection.scalar(select(func.max(table.c.number))) for table in (versions, tables.photos)]


def needed_blobs(connection: Connection, blobs: BlobFolder) -> set[str]:
    kept = list(connection.execute(select(versions).where(~versions.c.pruned)))
    manifests = {sha256 for row in kept for sha256 in (row.manifest_sha256, row.baseline_sha256)}
    needed = manifests | set(connection.scalars(select(tables.photos.c.sha256)))
    for sha256 in manifests:
        needed |= {entry.sha256 for entry in Manifest.parse(blobs.path(sha256).read_bytes()).files.values()}
    for sha256 in {row.dataset_sha256 for row in kept}:
        dataset = BaseDataset.FromString(blobs.path(sha256).read_bytes())
        needed |= {sha256, *(image.sha256 for image in (*dataset.train, *dataset.val))}
    for verdict in connection.scalars(
        select(tables.rounds.c.verdict).where(tables.rounds.c.candidate.in_([row.number for row in kept]))
    ):
        needed.update(Verdict.FromString(verdict).picture_sha256)
    return needed | {
        row.sha256 for row in connection.execute(select(tables.patches)) if {row.target, row.base} <= {"", *needed}
    }


def _live(connection: Connection) -> set[int]:
    live = {
        DeviceStatus.FromString(status or b"").version
        for status in connection.scalars(select(tables.devices.c.status).where(~tables.devices.c.revoked))
    }
    live.update(connection.scalars(select(tables.rollouts.c.version).where(tables.rollouts.c.is_open)))
    for table in (tables.devices, tables.groups):
        live.update(connection.scalars(select(table.c.pinned_version).where(table.c.pinned_version.is_not(None))))
    release = newest_release(connection)
    for _ in range(1 + _ROLLBACKS_KEPT):
        if release:
            live.add(release.version)
            release = connection.execute(
                select(tables.releases).where(tables.releases.c.sequence == release.fallback)
            ).first()
    return live


def _delete_samples(home: Home, which: ColumnElement[bool], most: int) -> None:
    """The oldest first."""
    in_use = exists().where(
        tables.evidence.c.sample == samples.c.number, tables.evidence.c.visit == visits.c.number, visits.c.needs_review
    )
    last = 0
    while most > 0:
        query = select(samples.c.number).where(samples.c.number > last, which, ~in_use).order_by(samples.c.number)
        with home.database.read() as connection:
            if not (numbers := list(connection.scalars(query.limit(min(most, _BATCH))))):
                return
        with home.database.write() as connection:
            still = list(connection.scalars(query.where(samples.c.number.in_(numbers))))
            for table in (tables.evidence, tables.crops, tables.labels):
                connection.execute(delete(table).where(table.c.sample.in_(still)))
            connection.execute(delete(samples).where(samples.c.number.in_(still)))
        most, last = most - len(numbers), numbers[-1]


def _prune_feed(home: Home, before: float) -> None:
    """Only from its start, so that one position says all that is gone."""
    while True:
        with home.database.write() as connection:
            oldest = connection.execute(select(feed.c.position, feed.c.at).order_by(feed.c.position).limit(_BATCH))
            expired = [row.position for row in takewhile(lambda row: row.at < before, oldest.all())]
            pruned = read_fact(connection, "pruned")
            position = max([pruned.get("position", 0), *expired])
            write_fact(connection, "pruned", {"position": position, "before": max(before, pruned.get("before", 0))})
            if not connection.execute(delete(feed).where(feed.c.position <= position)).rowcount:
                return


def _delete_visits(home: Home, before: float) -> None:
    on_the_feed = exists().where(feed.c.visit == visits.c.number)
    old = select(visits.c.number).where(visits.c.received_at < before, ~visits.c.needs_review, ~on_the_feed)
    while True:
        with home.database.write() as connection:
            if not (numbers := list(connection.scalars(old.limit(_BATCH)))):
                return
            for table in (tables.evidence, tables.revisions):
                connection.execute(delete(table).where(table.c.visit.in_(numbers)))
            connection.execute(delete(visits).where(visits.c.number.in_(numbers)))
