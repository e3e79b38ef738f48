"""Rounds as leased rows: at most one is open, and it ends once, whichever trainers come and go."""

import logging
import secrets
import time
from typing import Any

from sqlalchemy import Connection, Row, func, insert, select, update

from vendsight.core.bundle import MODEL, Manifest
from vendsight.core.errors import NotFoundError, StateError
from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.protos.v1.trainer_pb2 import Assignment, Lease, PublishCandidateResponse, Verdict
from vendsight.server.config import RoundSettings
from vendsight.server.rollout.rollouts import OPEN as OPEN_ROLLOUT
from vendsight.server.rollout.rollouts import Rollouts, is_by_a_trainer
from vendsight.server.store.basis import read_basis
from vendsight.server.store.database import Database, read_page
from vendsight.server.store.events import record
from vendsight.server.store.facts import read_fact
from vendsight.server.store.labels import count_new_labels
from vendsight.server.store.schema import labels, products, releases, rounds, samples
from vendsight.server.store.times import timestamp
from vendsight.server.store.versions import Versions, newest_release, read_version, require_release
from vendsight.server.store.views import has_viewed

log = logging.getLogger(__name__)

_MAX_ATTEMPTS = 3  # a round that kills its trainers must not block the next for ever
_MAX_TEXT = 2000
_NEW_PRODUCT = select(products.c.id).where(products.c.wants_round).limit(1)
_OPEN = select(rounds).where(rounds.c.is_open)


class Rounds:
    def __init__(self, database: Database, versions: Versions, rollouts: Rollouts, settings: RoundSettings) -> None:
        self._database, self._versions, self._rollouts, self._settings = database, versions, rollouts, settings

    def open_if_due(self) -> None:
        with self._database.write() as connection:
            if newest_release(connection) is None or any(connection.execute(q).first() for q in (_OPEN, OPEN_ROLLOUT)):
                return
            seen = connection.scalar(select(func.max(rounds.c.last_label))) or 0
            enough = self._settings.min_new_labels
            if count_new_labels(connection, seen, enough) >= enough or connection.scalar(_NEW_PRODUCT):
                _open(connection, "schedule")

    def start(self, author: str) -> pb.Round:
        with self._database.write() as connection:
            require_release(connection)
            if not (connection.scalar(select(samples.c.number).limit(1)) or connection.scalar(_NEW_PRODUCT)):
                raise StateError("there is nothing to learn from yet: no cabinet has sent a sample")
            return _to_wire(connection.execute(_OPEN).first() or _open(connection, author))

    def claim(self) -> Assignment | None:
        with self._database.write() as connection:
            row = connection.execute(_OPEN).first()
            if row is None or (row.lease_ends_at or 0) > time.time():
                return None
            if row.attempts >= _MAX_ATTEMPTS:
                _close(connection, row, pb.ROUND_STATE_FAILED, f"{row.attempts} trainers took it and stopped answering")
                return None
            release, lease = require_release(connection), Lease(round=row.number, id=secrets.token_hex(16))
            claimed = {"state": pb.ROUND_STATE_RUNNING, "attempts": row.attempts + 1, "release": release.sequence}
            leased = {"lease_id": lease.id, "lease_ends_at": self._lease_end(), "last_label": _last_label(connection)}
            _change(connection, row, **claimed, **leased)
            connection.execute(update(products).values(wants_round=False))
            basis = read_basis(connection)
        return Assignment(
            lease=lease,
            lease_seconds=self._settings.lease_seconds,
            basis=basis,
            steps=self._settings.steps,
            deep_steps=self._settings.deep_steps if self._settings.deep else 0,
            seed=self._settings.seed * 1000 % 2**62 + row.number,
        )

    def renew(self, lease: Lease, task: str, done: int = 0, total: int = 0) -> None:
        with self._database.write() as connection:
            progress = {"task": task[:_MAX_TEXT], "done": done, "total": total}
            _change(connection, _held(connection, lease), lease_ends_at=self._lease_end(), progress=progress)

    def note_labels_seen(self, lease: Lease) -> None:
        """The teacher may have added some since the round was claimed."""
        with self._database.write() as connection:
            _change(connection, _held(connection, lease), last_label=_last_label(connection))

    def fail(self, lease: Lease, reason: str) -> None:
        with self._database.write() as connection:
            _close(connection, _held(connection, lease), pb.ROUND_STATE_FAILED, reason)

    def finish(self, lease: Lease, manifest_sha256: str, verdict: Verdict) -> PublishCandidateResponse:
        manifest = self._versions.read_manifest(manifest_sha256) if manifest_sha256 else b""
        with self._database.write() as connection:
            row = _read(connection, lease.round)
            if row.candidate and row.lease_id == lease.id:  # the first answer was lost
                return PublishCandidateResponse(version=row.candidate, released=row.state == pb.ROUND_STATE_RELEASED)
            row = _held(connection, lease)
            if not manifest_sha256:
                _close(connection, row, pb.ROUND_STATE_REFUSED, verdict.reason)
                return PublishCandidateResponse()
            started_from = connection.execute(select(releases.c.version).filter_by(sequence=row.release)).scalar_one()
            parent = read_version(connection, started_from)
            candidate = self._versions.add_child(connection, parent, manifest_sha256, manifest)
            obstacle = _overtaken(connection, parent, Manifest.parse(manifest)) if verdict.passed else ""
            released, reason = verdict.passed and not obstacle, f"{obstacle} {verdict.reason}".strip()
            if released:
                self._rollouts.begin(connection, candidate, f"round {row.number}", by_round=True)
            state = pb.ROUND_STATE_RELEASED if released else pb.ROUND_STATE_REFUSED
            _close(connection, row, state, reason, candidate=candidate, verdict=verdict.SerializeToString())
        return PublishCandidateResponse(version=candidate, released=released)

    def get(self, number: int) -> pb.Round:
        with self._database.read() as connection:
            return _to_wire(_read(connection, number))

    def page(self, token: str, newest_first: bool = False, size: int = 100) -> pb.ListRoundsResponse:
        with self._database.read() as connection:
            rows, next_token = read_page(connection, select(rounds), rounds.c.number, token, newest_first, size)
        return pb.ListRoundsResponse(rounds=map(_to_wire, rows), next_page_token=next_token)

    def _lease_end(self) -> float:
        return time.time() + self._settings.lease_seconds


def _overtaken(connection: Connection, parent: Row[Any], candidate: Manifest) -> str:
    """Why a candidate that passed the gate would undo something that has happened since its round began."""
    current = read_version(connection, require_release(connection).version)
    detectors = {(row.baseline_sha256, Manifest.parse(row.manifest).files[MODEL].sha256) for row in (current, parent)}
    if len(detectors) > 1:
        return f"The fleet moved to version {current.number} while this round ran."
    if (rollout := connection.execute(OPEN_ROLLOUT).first()) and not is_by_a_trainer(rollout):
        return f"An operator's version {rollout.version} is rolling out."
    if not has_viewed(candidate, read_basis(connection).editions):
        return "Products got new pictures while this round ran, so the next starts from those."
    return ""


def _last_label(connection: Connection) -> int:
    return connection.scalar(select(func.max(labels.c.number))) or 0


def _open(connection: Connection, opened_by: str) -> Row[Any]:
    row = {"state": pb.ROUND_STATE_WAITING, "is_open": True, "attempts": 0, "last_label": _last_label(connection)}
    opening = insert(rounds).values(**row, opened_by=opened_by, opened_at=time.time())
    opened = connection.execute(opening.returning(rounds)).one()
    record(connection, opened_by, "opened", f"round {opened.number}")
    return opened


def _read(connection: Connection, number: int) -> Row[Any]:
    if (row := connection.execute(select(rounds).where(rounds.c.number == number)).first()) is None:
        raise NotFoundError(f"there is no round {number}")
    return row


def _held(connection: Connection, lease: Lease) -> Row[Any]:
    """A lease that has run out still holds until another trainer takes the round."""
    row = _read(connection, lease.round)
    if not row.is_open or row.lease_id != lease.id:
        raise StateError(f"round {lease.round} has ended, or passed to another trainer")
    return row


def _change(connection: Connection, row: Row[Any], **values: Any) -> None:
    connection.execute(update(rounds).where(rounds.c.number == row.number).values(values))


def _close(connection: Connection, row: Row[Any], state: pb.RoundState.ValueType, reason: str, **values: Any) -> None:
    if error := read_fact(connection, "teacher").get("error"):
        reason += f" The teacher is not working, so only people's labels are new: {error}"
    _change(connection, row, state=state, is_open=None, progress=None, reason=reason[:_MAX_TEXT], **values)
    log.info("Round %d %s. %s", row.number, pb.RoundState.Name(state).removeprefix("ROUND_STATE_").lower(), reason)


def _to_wire(row: Row[Any]) -> pb.Round:
    verdict = Verdict.FromString(row.verdict or b"")
    return pb.Round(
        number=row.number,
        state=row.state,
        opened_by=row.opened_by,
        opened_at=timestamp(row.opened_at),
        candidate=row.candidate,
        reason=row.reason,
        scores=verdict.scores,
        layers=verdict.layers,
        classes=verdict.classes,
        picture_sha256=verdict.picture_sha256,
        **(row.progress or {}),
    )
