"""Rollouts and releases as rows. The newest release is the fleet's version; at most one rollout is open."""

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
from vendsight.server.store.schema import devices, groups, releases, rollouts, versions
from vendsight.server.store.times import timestamp
from vendsight.server.store.versions import newest_release, offer, read_version, require_release

OPEN = select(rollouts).where(rollouts.c.is_open)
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
        if earlier := connection.execute(OPEN).first():
            _end(connection, earlier, pb.ROLLOUT_STATE_SUPERSEDED, f"Version {version} took its place.")
        state = (
            pb.ROLLOUT_STATE_AWAITING_APPROVAL
            if by_round and self._settings.manual_approval
            else pb.ROLLOUT_STATE_RUNNING
        )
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

    def steer(self, pause: bool, author: str) -> None:
        with self._database.write() as connection:
            if (rollout := connection.execute(OPEN).first()) is None:
                raise StateError("no rollout is under way")
            _change(connection, rollout, state=pb.ROLLOUT_STATE_PAUSED if pause else pb.ROLLOUT_STATE_RUNNING)
            record(connection, author, "paused" if pause else "approved", f"the rollout of version {rollout.version}")

    def roll_back(self, author: str) -> int:
        """The version that the fleet is now told to run."""
        with self._database.write() as connection:
            current = require_release(connection)
            if rollout := connection.execute(OPEN).first():
                _withdraw(connection, rollout.version, author, f"by {author}")
                _end(connection, rollout, pb.ROLLOUT_STATE_ROLLED_BACK, f"Rolled back by {author}.")
                return current.version
            earlier = connection.execute(select(releases).where(releases.c.sequence == current.fallback)).first()
            if earlier is None:
                raise StateError(f"nothing ran before version {current.version}")
            offer(connection, earlier.version)
            _withdraw(connection, current.version, author, f"by {author}")
            _release(connection, earlier.version, earlier.fallback, author)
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

    def _step(self, connection: Connection, rollout: Row[Any]) -> None:
        now = time.time()
        step = next_step(
            rollout.version,
            rollout.stage,
            now - rollout.stage_started_at,
            _members(connection, rollout),
            self._settings,
        )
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
