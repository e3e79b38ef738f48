"""Samples on the cabinet's disk until the server has them, the day's byte counts, and what has been sampled.

Only an acknowledged sample is deleted, unless the spool is full: then refused ones go first, and the oldest next.
"""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError

from vendsight.core.errors import StateError
from vendsight.edge.memory import Sighting
from vendsight.protos.v1.sample_pb2 import Sample

log = logging.getLogger(__name__)

_FORMAT = 1
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS samples (
    position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, refusal TEXT, size INTEGER NOT NULL, message BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS by_refusal ON samples (refusal IS NULL, position, size);
CREATE TABLE IF NOT EXISTS days (
    day INTEGER PRIMARY KEY, spooled INTEGER DEFAULT 0, sent INTEGER DEFAULT 0, audits INTEGER DEFAULT 0
);
CREATE TABLE IF NOT EXISTS sightings (
    position INTEGER PRIMARY KEY, camera TEXT, place BLOB, look BLOB, name TEXT, family INTEGER, arrived INTEGER
);
PRAGMA user_version = {_FORMAT};
"""
_SIGHTINGS = 4000
_BATCH_SAMPLES, _BATCH_BYTES = 64, 256 << 10  # small enough to finish on a poor link


class Spool:
    def __init__(self, path: Path, max_bytes: int, clock: Callable[[], float] = time.time) -> None:
        self._max_bytes, self._clock = max_bytes, clock
        self._lock = threading.Lock()
        try:
            self._open(path)
        except sqlite3.OperationalError as error:
            raise StateError(f"{path} cannot be opened: {error}") from None
        except sqlite3.DatabaseError as error:  # a cabinet must go on selling
            self._connection.close()
            log.error("%s is damaged (%s); it is kept aside, and a new spool begun.", path, error)
            path.rename(path.with_name(f"{path.name}.damaged-{time.time_ns()}"))
            self._open(path)

    def _open(self, path: Path) -> None:
        self._connection = sqlite3.connect(path, check_same_thread=False)
        if self._connection.execute("PRAGMA user_version").fetchone()[0] > _FORMAT:
            raise StateError(f"{path} was written by a newer Vendsight")
        self._connection.executescript(_SCHEMA)
        self._recount()

    def __len__(self) -> int:
        """Samples that wait to be sent."""
        with self._transaction() as db:
            return db.execute("SELECT count(*) FROM samples WHERE (refusal IS NULL) = 1").fetchone()[0]

    def add(self, samples: Iterable[Sample], daily_bytes: int) -> set[str]:
        """Keep as many as today's budget allows, and give their ids."""
        kept = set()
        with self._transaction() as db:
            room = daily_bytes - self._used(db, "spooled")
            for sample in samples:
                message = sample.SerializeToString()
                if len(message) <= room:
                    db.execute("INSERT INTO samples VALUES (NULL, ?, NULL, ?, ?)", (sample.id, len(message), message))
                    self._charge(db, "spooled", len(message))
                    self._charge(db, "audits", sample.whole_frame)
                    room, self._bytes = room - len(message), self._bytes + len(message)
                    kept.add(sample.id)
            while self._bytes > self._max_bytes:
                first = "SELECT position, size FROM samples ORDER BY refusal IS NULL, position LIMIT 1"
                position, size = db.execute(first).fetchone()
                db.execute("DELETE FROM samples WHERE position = ?", (position,))
                self._bytes -= size
        return kept

    def take(self, daily_bytes: int) -> list[Sample]:
        """The next batch, charged to today's budget: a backlog or a resend costs data like anything else."""
        with self._transaction() as db:
            room, batch, size = daily_bytes - self._used(db, "sent"), list[Sample](), 0
            waiting = "SELECT position, message FROM samples WHERE (refusal IS NULL) = 1 ORDER BY position LIMIT ?"
            for position, message in db.execute(waiting, (_BATCH_SAMPLES,)).fetchall():
                if len(message) > daily_bytes:
                    continue  # it can never go under this budget, and must not hold up the rest
                if size + len(message) > room or size > _BATCH_BYTES:
                    break
                try:
                    batch.append(Sample.FromString(message))
                    size += len(message)
                except DecodeError:
                    db.execute("UPDATE samples SET refusal = 'damaged on disk' WHERE position = ?", (position,))
            if size:
                self._charge(db, "sent", size)
        return batch

    def settle(self, stored_ids: Iterable[str], refused: Mapping[str, str]) -> None:
        with self._transaction() as db:
            for sample_id in stored_ids:
                self._bytes -= sum(row[0] for row in db.execute("SELECT size FROM samples WHERE id = ?", (sample_id,)))
                db.execute("DELETE FROM samples WHERE id = ?", (sample_id,))
            db.executemany("UPDATE samples SET refusal = ? WHERE id = ?", [(why, key) for key, why in refused.items()])

    def spooled_today(self) -> int:
        with self._transaction() as db:
            return self._used(db, "spooled")

    def audits_today(self) -> int:
        with self._transaction() as db:
            return self._used(db, "audits")

    def remember(self, camera: str, sent: list[Sighting]) -> None:
        """So that a restart does not send the same shelf again."""
        rows = [
            (camera, s.place.astype(np.float64).tobytes(), s.look.tobytes(), s.name, s.family, s.arrived) for s in sent
        ]
        with self._transaction() as db:
            db.executemany("INSERT INTO sightings VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
            if rows:
                db.execute(
                    "DELETE FROM sightings WHERE position <= (SELECT max(position) FROM sightings) - ?", (_SIGHTINGS,)
                )

    def sightings(self, camera: str) -> list[Sighting]:
        query = "SELECT place, look, name, family, arrived FROM sightings WHERE camera = ? ORDER BY position"
        with self._transaction() as db:
            return [
                Sighting(
                    np.frombuffer(place), np.frombuffer(look, np.uint8).reshape(8, 8, 3), name, family, True, bool(came)
                )
                for place, look, name, family, came in db.execute(query, (camera,))
            ]

    def last_family(self) -> int:
        with self._transaction() as db:
            return db.execute("SELECT coalesce(max(family), 0) FROM sightings").fetchone()[0]

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                with self._connection:
                    yield self._connection
            except sqlite3.Error:
                self._recount()
                raise

    def _recount(self) -> None:
        self._bytes: int = self._connection.execute("SELECT coalesce(sum(size), 0) FROM samples").fetchone()[0]

    # Each UTC day has its own row, so a clock that jumps to 1970 and back earns no second budget.
    def _used(self, db: sqlite3.Connection, column: str) -> int:
        return sum(row[0] for row in db.execute(f"SELECT {column} FROM days WHERE day = ?", (self._clock() // 86400,)))

    def _charge(self, db: sqlite3.Connection, column: str, size: int) -> None:
        charge = f"INSERT INTO days (day, {column}) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET {column} = {column} + ?2"
        db.execute(charge, (int(self._clock() // 86400), size))
