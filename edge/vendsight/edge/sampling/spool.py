"""Samples on the cabinet's disk until the server has them, the day's byte counts, and what has been sampled.

Only an acknowledged sample is deleted, unless the spool is full: then refused ones go first, and the oldest next.
"""

import sqlite3
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np

from vendsight.edge.database import LocalDatabase
from vendsight.edge.sampling.memory import Sighting
from vendsight.protos.v1.sample_pb2 import Sample

_SCHEMA = """
CREATE TABLE IF NOT EXISTS samples (
    position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, refusal TEXT, size INTEGER NOT NULL,
    checksum INTEGER NOT NULL, message BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS by_refusal ON samples (refusal IS NULL, position, size);
CREATE TABLE IF NOT EXISTS days (
    day INTEGER PRIMARY KEY, spooled INTEGER DEFAULT 0, sent INTEGER DEFAULT 0, audits INTEGER DEFAULT 0,
    objects INTEGER DEFAULT 0, uncertain INTEGER DEFAULT 0
);
CREATE TABLE IF NOT EXISTS sightings (
    position INTEGER PRIMARY KEY, camera TEXT, place BLOB, look BLOB, name TEXT, family INTEGER, arrived INTEGER
);
"""
_SIGHTINGS = 4000
_BATCH_SAMPLES, _BATCH_BYTES = 64, 256 << 10  # small enough to finish on a poor link


class Spool:
    def __init__(self, path: Path, max_bytes: int, clock: Callable[[], float] = time.time) -> None:
        self._max_bytes, self._clock = max_bytes, clock
        self._bytes = 0
        self._database = LocalDatabase(path, _SCHEMA)
        with self._database.transaction() as db:
            self._recount(db)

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
                if db.execute("SELECT 1 FROM samples WHERE id = ?", (sample.id,)).fetchone():
                    kept.add(sample.id)  # a question that was asked before a restart
                elif len(message) <= room:
                    row = sample.id, len(message), zlib.crc32(message), message
                    db.execute("INSERT INTO samples VALUES (NULL, ?, NULL, ?, ?, ?)", row)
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
            waiting = "SELECT position, checksum, message FROM samples WHERE (refusal IS NULL) = 1 ORDER BY 1 LIMIT ?"
            for position, checksum, message in db.execute(waiting, (_BATCH_SAMPLES,)).fetchall():
                if len(message) > daily_bytes:
                    continue  # it can never go under this budget, and must not hold up the rest
                if size + len(message) > room or size > _BATCH_BYTES:
                    break
                if zlib.crc32(message) == checksum:
                    batch.append(Sample.FromString(message))
                    size += len(message)
                else:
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

    def today(self, column: Literal["spooled", "sent", "audits", "objects", "uncertain"]) -> int:
        with self._transaction() as db:
            return self._used(db, column)

    def count_scene(self, objects: int, uncertain: int) -> None:
        with self._transaction() as db:
            self._charge(db, "objects", objects)
            self._charge(db, "uncertain", uncertain)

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
        self._database.close()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._database.transaction() as db:
                yield db
        except sqlite3.Error:
            with self._database.transaction() as db:
                self._recount(db)
            raise

    def _recount(self, db: sqlite3.Connection) -> None:
        self._bytes = db.execute("SELECT coalesce(sum(size), 0) FROM samples").fetchone()[0]

    # Each UTC day has its own row, so a clock that jumps to 1970 and back earns no second budget.
    def _used(self, db: sqlite3.Connection, column: str) -> int:
        return sum(row[0] for row in db.execute(f"SELECT {column} FROM days WHERE day = ?", (self._clock() // 86400,)))

    def _charge(self, db: sqlite3.Connection, column: str, size: int) -> None:
        charge = f"INSERT INTO days (day, {column}) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET {column} = {column} + ?2"
        db.execute(charge, (int(self._clock() // 86400), size))
