"""Samples on the cabinet's disk until the server has them, the day's byte counts, and what has been sampled.

Only an acknowledged sample is deleted, unless the spool is full: then refused ones go first, and the oldest next.
How many have ever entered is kept in the vault, so that the server can count any that never arrive.
"""

import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal

import numpy as np

from vendsight.edge.sampling.memory import Sighting
from vendsight.edge.storage.database import Layout, LocalDatabase, Row
from vendsight.edge.storage.vault import Vault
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


def _is_sound(row: Row) -> bool:
    if len(row) != 6 or not isinstance(message := row[5], bytes):
        return False
    return row[3:5] == (len(message), zlib.crc32(message)) and Sample.FromString(message).id == row[1]


_LAYOUT = Layout(1, _SCHEMA, {"samples": _is_sound, "days": lambda row: list(map(type, row)) == [int] * 6})


class Spool:
    def __init__(self, path: Path, max_bytes: int, vault: Vault, clock: Callable[[], float] = time.time) -> None:
        self._max_bytes, self._vault, self._clock = max_bytes, vault, clock
        self._database, self._lock = LocalDatabase(path, _LAYOUT), threading.RLock()
        self._size = -1, 0  # of all samples, after how many renewals of the file
        self._entered = max(int(vault.get("samples") or 0), len(self))

    def __len__(self) -> int:
        """Samples that wait to be sent."""
        return self._number("SELECT count(*) FROM samples WHERE (refusal IS NULL) = 1")

    def gone(self) -> int:
        """How many have ever left, whether delivered, refused, crowded out or damaged."""
        with self._lock:
            return max(self._entered - len(self), 0)

    def add(self, samples: Iterable[Sample], daily_bytes: int) -> set[str]:
        """Keep as many as today's budget allows, and give their ids."""
        samples, kept, fresh = list(samples), set(), []
        with self._lock:
            room = daily_bytes - self.today("spooled")
            for sample in samples:
                if sample.id in kept or self._number("SELECT count(*) FROM samples WHERE id = ?", sample.id):
                    kept.add(sample.id)  # a question that was asked before a restart
                elif sample.ByteSize() <= room:
                    room -= sample.ByteSize()
                    kept.add(sample.id)
                    fresh.append(sample)
            if fresh:
                self._vault.write({"samples": b"%d" % (self._entered + len(fresh))})
                self._entered += len(fresh)
                self._change(lambda db, size: self._insert(db, fresh, size))
        return kept

    def take(self, daily_bytes: int) -> list[Sample]:
        """The next batch, charged to today's budget: a backlog or a resend costs data like anything else."""

        def job(db: sqlite3.Connection) -> list[Sample]:
            batch, size = [], 0
            waiting = "SELECT * FROM samples WHERE (refusal IS NULL) = 1 ORDER BY position LIMIT ?"
            for row in db.execute(waiting, (_BATCH_SAMPLES,)).fetchall():
                if not _is_sound(row):
                    raise sqlite3.DatabaseError("a sample does not match its checksum")
                if len(message := row[5]) > daily_bytes:
                    continue  # it can never go under this budget, and must not hold up the rest
                if size + len(message) > room or size > _BATCH_BYTES:
                    break
                batch.append(Sample.FromString(message))
                size += len(message)
            self._charge(db, "sent", size)
            return batch

        with self._lock:
            room = daily_bytes - self.today("sent")
            return self._database.run(job)

    def settle(self, stored_ids: Iterable[str], refused: Mapping[str, str]) -> None:
        def job(db: sqlite3.Connection, size: int) -> int:
            # By the waiting rows themselves, since a damaged index of ids would leave them to be sent for ever.
            waiting = "SELECT position, id, size FROM samples WHERE (refusal IS NULL) = 1 ORDER BY position LIMIT ?"
            for position, key, freed in db.execute(waiting, (_BATCH_SAMPLES,)).fetchall():
                if key in stored:
                    size -= freed * db.execute("DELETE FROM samples WHERE position = ?", (position,)).rowcount
                elif key in refused:
                    db.execute("UPDATE samples SET refusal = ? WHERE position = ?", (refused[key], position))
            return size

        stored = set(stored_ids)
        self._change(job)

    def today(self, column: Literal["spooled", "sent", "audits", "objects", "uncertain"]) -> int:
        """Each UTC day has its own row, so a clock that jumps to 1970 and back earns no second budget."""
        return self._number(f"SELECT total({column}) FROM days WHERE day = ?", self._clock() // 86400)

    def count_scene(self, objects: int, uncertain: int) -> None:
        def job(db: sqlite3.Connection) -> None:
            self._charge(db, "objects", objects)
            self._charge(db, "uncertain", uncertain)

        self._database.run(job)

    def remember(self, camera: str, sent: list[Sighting]) -> None:
        """So that a restart does not send the same shelf again."""

        def job(db: sqlite3.Connection) -> None:
            for each in sent:
                place, look = each.place.astype(np.float64).tobytes(), each.look.tobytes()
                row = camera, place, look, each.name, each.family, each.arrived
                db.execute("INSERT INTO sightings VALUES (NULL, ?, ?, ?, ?, ?, ?)", row)
            db.execute(
                "DELETE FROM sightings WHERE position <= (SELECT max(position) FROM sightings) - ?", [_SIGHTINGS]
            )

        if sent:
            self._database.run(job)

    def sightings(self, camera: str) -> list[Sighting]:
        def read(place: bytes, look: bytes, name: str, family: int, came: int) -> Sighting:
            pixels = np.frombuffer(look, np.uint8).reshape(8, 8, 3)
            return Sighting(np.frombuffer(place).reshape(4), pixels, name, _family(family), True, bool(came))

        query = "SELECT place, look, name, family, arrived FROM sightings WHERE camera = ? ORDER BY position"
        return self._database.run(lambda db: [read(*row) for row in db.execute(query, (camera,))])

    def last_family(self) -> int:
        query = "SELECT coalesce(max(family), 0) FROM sightings"
        return self._database.run(lambda db: _family(db.execute(query).fetchone()[0]))

    def close(self) -> None:
        self._database.close()

    def _number(self, query: str, *values: object) -> int:
        return self._database.run(lambda db: max(min(int(db.execute(query, values).fetchone()[0]), 2**53), 0))

    def _change(self, job: Callable[[sqlite3.Connection, int], int]) -> None:
        """The job takes the size of all samples, and gives the size that it leaves."""

        def counted(db: sqlite3.Connection) -> tuple[int, int]:
            renewals, size = self._size
            if renewals != self._database.renewals:
                size = int(db.execute("SELECT total(size) FROM samples").fetchone()[0])
            return self._database.renewals, job(db, size)

        with self._lock:
            self._size = self._database.run(counted)

    def _insert(self, db: sqlite3.Connection, samples: list[Sample], size: int) -> int:
        for sample in samples:
            message = sample.SerializeToString()
            row = sample.id, len(message), zlib.crc32(message), message
            db.execute("INSERT INTO samples VALUES (NULL, ?, NULL, ?, ?, ?)", row)
            self._charge(db, "spooled", len(message))
            self._charge(db, "audits", sample.whole_frame)
            size += len(message)
        while size > self._max_bytes:
            first = "SELECT position, size FROM samples ORDER BY refusal IS NULL, position LIMIT 1"
            position, freed = db.execute(first).fetchone()
            if not db.execute("DELETE FROM samples WHERE position = ?", (position,)).rowcount:
                raise sqlite3.DatabaseError("an index names a sample that is not there")
            size -= freed
        return size

    def _charge(self, db: sqlite3.Connection, column: str, size: int) -> None:
        charge = f"INSERT INTO days (day, {column}) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET {column} = {column} + ?2"
        if size:
            db.execute(charge, (int(self._clock() // 86400), size))


def _family(value: int) -> int:
    if not 0 <= value < 2**31:
        raise ValueError("a sighting's family is out of range")
    return int(value)
