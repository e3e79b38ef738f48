"""Rollouts and releases as rows. The newest release is the fleet's version; at most one rollout is open."""

import math
import time
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from vendsight.core.bundle import Manifest
from vendsight.core.errors import StateError
from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.protos.v1.device_pb2 import DeviceStatus
from vendsight.server.config import RolloutSettings
from vendsight.server.rollout.rules import Member, next_step
from vendsight.server.store.database import Database, read_page
from vendsight.server.store.devices import is_online
from vendsight.server.store.events import record
from vendsight.server.store.facts import announce
from vendsight.server.store.schema import devices, groups, products, releases, rollouts, versions
from vendsight.server.store.times import timestamp
from vendsight.server.store.versions import newest_release, offer, read_version, require_release

OPEN = select(rollouts).where(rollouts.c.is_open)
NEW_VIEWS = "new pictures"  # the author of a version that only adds to the gallery
_SELF = "the rollout"


class Rollouts:
    def __init__(self, database: Database, settings: RolloutSettings) -> None:
        self._database, self._settings = database, settings

    def promote(self, version: int, author: str, now: bool = False, force: bool = False) -> None:
        with self._database.write() as connection:
            self.begin(connection, version, author, now, force)

    def begin(
        self,
        connection: Connection,
        version: int,
        author: str,
        now: bool = False,
        force: bool = False,
        by_round: bool = False,
    ) -> None:
        if (reason := read_version(connection, version).withdrawn) and not force:
            raise StateError(f"version {version} was rolled back ({reason}); --force sends it out again")
        offer(connection, version)
        connection.execute(update(versions).where(versions.c.number == version).values(withdrawn=None))
        earlier = connection.execute(OPEN).first()
        if not by_round:  # it may lack the products that have been added
            connection.execute(update(products).where(products.c.edition > 0).values(wants_views=True))
        is_held = earlier is not None and earlier.state == pb.ROLLOUT_STATE_PAUSED
        if earlier and earlier.version == version:
            self._release_again(connection, earlier, author, now)
            return
        if earlier:
            _end(connection, earlier, pb.ROLLOUT_STATE_SUPERSEDED, f"Version {version} took its place.")
        # Whoever paused the fleet's rollout did not mean the next round's to go ahead.
        waits = by_round and (self._settings.manual_approval or is_held)
        state = pb.ROLLOUT_STATE_AWAITING_APPROVAL if waits else pb.ROLLOUT_STATE_RUNNING
        row = {"version": version, "state": state, "is_open": True, "stage": 0, "chosen": {}, "author": author}
        opening = insert(rollouts).values(**row, started_at=time.time(), stage_started_at=time.time())
        rollout, current = connection.execute(opening.returning(rollouts)).one(), newest_release(connection)
        record(connection, author, "released", f"version {version}")
        if now or current is None or current.version == version:
            _finish(connection, rollout)
        else:
            self._step(connection, rollout)

    def tick(self) -> None:
        with self._database.read() as connection:
            if not connection.execute(OPEN).first():
                return
        with self._database.write() as connection:
            if rollout := connection.execute(OPEN).first():
                self._step(connection, rollout)

    def steer(self, version: int, pause: bool, author: str) -> None:
        with self._database.write() as connection:
            if (rollout := connection.execute(OPEN).first()) is None:
                raise StateError("no rollout is under way")
            if version and version != rollout.version:
                raise StateError(f"the rollout under way is of version {rollout.version}, not of version {version}")
            if not version and _took_anothers_place(connection, rollout):
                raise StateError(f"version {rollout.version} took another rollout's place; name the version you mean")
            _change(connection, rollout, state=pb.ROLLOUT_STATE_PAUSED if pause else pb.ROLLOUT_STATE_RUNNING)
            record(connection, author, "paused" if pause else "approved", f"the rollout of version {rollout.version}")

    def roll_back(self, version: int, author: str) -> int:
        """Take `version` back, and give the one that the fleet is now told to run."""
        with self._database.write() as connection:
            current, rollout = require_release(connection), connection.execute(OPEN).first()
            _check_meant(connection, version, (rollout or current).version)
            reason = f"Rolled back by {author}."
            if rollout:
                _withdraw(connection, rollout.version, author, f"by {author}")
                _end(connection, rollout, pb.ROLLOUT_STATE_ROLLED_BACK, reason)
                return current.version
            earlier = _release_before(connection, current)
            offer(connection, earlier.version)
            _withdraw(connection, current.version, author, f"by {author}")
            _release(connection, earlier.version, earlier.fallback, author)
            finished = select(rollouts).filter_by(version=current.version, state=pb.ROLLOUT_STATE_DONE)
            for each in connection.execute(finished).all():
                _end(connection, each, pb.ROLLOUT_STATE_ROLLED_BACK, reason)
        return earlier.version

    def page(self, token: str, newest_first: bool = False) -> pb.ListRolloutsResponse:
        with self._database.read() as connection:
            rows, next_token = read_page(connection, select(rollouts), rollouts.c.number, token, newest_first, 50)
        listed = [
            pb.Rollout(
                **{key: row._mapping[key] for key in ("number", "version", "state", "stage", "reason")},
                devices=row.chosen,
                started_at=timestamp(row.started_at),
            )
            for row in rows
        ]
        return pb.ListRolloutsResponse(rollouts=listed, next_page_token=next_token)

    def _release_again(self, connection: Connection, rollout: Row[Any], author: str, now: bool) -> None:
        """The rollout goes on from where it is."""
        if rollout.state == pb.ROLLOUT_STATE_PAUSED:
            raise StateError(f"the rollout of version {rollout.version} is paused; resume it first")
        record(connection, author, "released", f"version {rollout.version}")
        if now:
            _finish(connection, rollout)
        else:
            _change(connection, rollout, state=pb.ROLLOUT_STATE_RUNNING)

    def _step(self, connection: Connection, rollout: Row[Any]) -> None:
        now = time.time()
        # With the same detector there is nothing that a soak could show.
        soaked = math.inf if rollout.author == NEW_VIEWS else now - rollout.stage_started_at
        step = next_step(rollout.version, rollout.stage, soaked, _members(connection, rollout), self._settings)
        if step.harm:  # even while paused
            _withdraw(connection, rollout.version, _SELF, step.harm)
            _end(connection, rollout, pb.ROLLOUT_STATE_ROLLED_BACK, f"{step.harm}.")
        elif rollout.state != pb.ROLLOUT_STATE_RUNNING:
            return
        elif step.finish:
            _finish(connection, rollout)
        elif step.advance:
            _change(
                connection,
                rollout,
                stage=rollout.stage + 1,
                stage_started_at=now,
                chosen=dict.fromkeys(rollout.chosen, now),
            )
        elif step.recruit:
            began = rollout.stage_started_at if rollout.chosen else now
            _change(
                connection, rollout, chosen=rollout.chosen | dict.fromkeys(step.recruit, now), stage_started_at=began
            )


def is_by_a_trainer(rollout: Row[Any]) -> bool:
    return rollout.author == NEW_VIEWS or rollout.author.startswith("round ")


def last_changed(connection: Connection) -> Row[Any] | None:
    """The open rollout, or else the one that ended or was taken back last."""
    ended = select(rollouts).order_by(rollouts.c.stage_started_at.desc(), rollouts.c.number.desc()).limit(1)
    return connection.execute(OPEN).first() or connection.execute(ended).first()


def _check_meant(connection: Connection, named: int, newest: int) -> None:
    """Two people who each want one version taken back must not take back two."""
    if named and named != newest:
        stands = "has already been rolled back" if read_version(connection, named).withdrawn else "is not the newest"
        raise StateError(f"version {named} {stands}; a rollback now would take back version {newest}")
    if not named and (last := last_changed(connection)) and last.state == pb.ROLLOUT_STATE_ROLLED_BACK:
        raise StateError(f"version {last.version} has been rolled back; to take back version {newest} too, name it")


def _took_anothers_place(connection: Connection, rollout: Row[Any]) -> bool:
    before = select(rollouts.c.state).where(rollouts.c.number < rollout.number).order_by(rollouts.c.number.desc())
    return connection.scalar(before.limit(1)) == pb.ROLLOUT_STATE_SUPERSEDED


def _release_before(connection: Connection, current: Row[Any]) -> Row[Any]:
    """Passing over versions that have been rolled back since they ran."""
    sequence = current.fallback
    while earlier := connection.execute(select(releases).filter_by(sequence=sequence)).first():
        if earlier.version != current.version and not read_version(connection, earlier.version).withdrawn:
            return earlier
        sequence = earlier.fallback
    raise StateError(f"nothing ran before version {current.version} that has not been rolled back")


def _members(connection: Connection, rollout: Row[Any]) -> list[Member]:
    needs = Manifest.parse(read_version(connection, rollout.version).manifest).format_version
    free = devices.c.pinned_version.is_(None), groups.c.pinned_version.is_(None), ~devices.c.revoked
    members = []
    for row in connection.execute(select(devices).outerjoin(groups).where(*free)):
        status, chosen_at = DeviceStatus.FromString(row.status or b""), rollout.chosen.get(row.id)
        if status.bundle_format >= needs or not row.status:
            members.append(Member(row.id, row.name, is_online(row), status, chosen_at and time.time() - chosen_at))
    return members


def _change(connection: Connection, rollout: Row[Any], **values: Any) -> None:
    connection.execute(update(rollouts).where(rollouts.c.number == rollout.number).values(values))
    announce(connection)


def _end(connection: Connection, rollout: Row[Any], state: pb.RolloutState.ValueType, reason: str) -> None:
    _change(connection, rollout, state=state, is_open=None, reason=reason, stage_started_at=time.time())


def _finish(connection: Connection, rollout: Row[Any]) -> None:
    current = newest_release(connection)
    fallback = current and (current.fallback if current.version == rollout.version else current.sequence)
    _release(connection, rollout.version, fallback, rollout.author)
    _end(connection, rollout, pb.ROLLOUT_STATE_DONE, "")


def _release(connection: Connection, version: int, fallback: int | None, author: str) -> None:
    connection.execute(
        insert(releases).values(version=version, fallback=fallback, author=author, created_at=time.time())
    )
    announce(connection)


def _withdraw(connection: Connection, version: int, author: str, reason: str) -> None:
    connection.execute(update(versions).where(versions.c.number == version).values(withdrawn=reason))
    record(connection, author, "rolled back", f"version {version}" + f": {reason}" * (author == _SELF))
