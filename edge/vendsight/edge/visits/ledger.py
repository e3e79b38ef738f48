"""On the cabinet's disk: the remembered shelves, and every basket until the server has it and long after."""

import io
import logging
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from vendsight.core.errors import InputError
from vendsight.edge.database import LocalDatabase
from vendsight.edge.shelf.memory import Shelf
from vendsight.protos.v1.device_pb2 import UploadVisitRequest

log = logging.getLogger(__name__)

_SCHEMA = """
CREATE TABLE IF NOT EXISTS visits (
    position INTEGER PRIMARY KEY, visit_id TEXT NOT NULL UNIQUE, state TEXT NOT NULL, message BLOB NOT NULL, tried REAL
);
CREATE INDEX IF NOT EXISTS by_state ON visits (state, tried);
CREATE TABLE IF NOT EXISTS views (camera TEXT PRIMARY KEY, view BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS shelves (camera TEXT PRIMARY KEY, shelf BLOB NOT NULL);
"""
_SENT_KEPT = 20_000  # so that a repeated call still finds its basket


class Ledger:
    """A visit is `open`, then `closed`, then `sent`. Nothing but a sent one is ever deleted."""

    def __init__(self, path: Path) -> None:
        self._database = LocalDatabase(path, _SCHEMA, format_version=2)
        self._saved: Mapping[str, Shelf] = {}

    def find(self, visit_id: str) -> tuple[UploadVisitRequest, bool] | None:
        """The visit, and whether it is open."""
        with self._database.transaction() as db:
            row = db.execute("SELECT message, state = 'open' FROM visits WHERE visit_id = ?", (visit_id,)).fetchone()
        return row and (UploadVisitRequest.FromString(row[0]), bool(row[1]))

    def open_visit(self) -> UploadVisitRequest | None:
        with self._database.transaction() as db:
            row = db.execute("SELECT message FROM visits WHERE state = 'open'").fetchone()
        return row and UploadVisitRequest.FromString(row[0])

    def shelves(self) -> dict[str, Shelf]:
        """One that cannot be read is left out. The camera's next scene starts it anew, and an open visit is marked."""
        with self._database.transaction() as db:
            saved = [(row, Shelf.from_bytes) for row in db.execute("SELECT camera, shelf FROM shelves")]
            saved += [(row, _from_view) for row in db.execute("SELECT camera, view FROM views")]
        shelves = {}
        for (camera, data), read in saved:
            try:
                shelves[camera] = read(data)
            except (BadZipFile, EOFError, InputError, KeyError, ValueError) as error:
                log.error("What was remembered of the shelf %r is damaged: %s", camera, error)
        return shelves

    def remember(self, shelves: Mapping[str, Shelf]) -> None:
        with self._with_shelves(shelves):
            pass

    def begin(self, visit: UploadVisitRequest, shelves: Mapping[str, Shelf]) -> None:
        self._insert(visit, "open", shelves)

    def add(self, visit: UploadVisitRequest, shelves: Mapping[str, Shelf]) -> None:
        """A change that no visit accounts for."""
        self._insert(visit, "closed", shelves)

    def end(self, visit: UploadVisitRequest, shelves: Mapping[str, Shelf]) -> None:
        with self._with_shelves(shelves) as db:
            row = visit.SerializeToString(), visit.basket.visit_id
            db.execute("UPDATE visits SET state = 'closed', message = ? WHERE visit_id = ?", row)

    def unsent(self) -> int:
        with self._database.transaction() as db:
            return db.execute("SELECT count(*) FROM visits WHERE state = 'closed'").fetchone()[0]

    def next_to_send(self) -> UploadVisitRequest | None:
        with self._database.transaction() as db:
            row = db.execute("SELECT message FROM visits WHERE state = 'closed' ORDER BY tried, position").fetchone()
        return row and UploadVisitRequest.FromString(row[0])

    def put_last(self, visit: UploadVisitRequest) -> None:
        """One that the server refuses must not hold up the others."""
        with self._database.transaction() as db:
            db.execute("UPDATE visits SET tried = ? WHERE visit_id = ?", (time.time(), visit.basket.visit_id))

    def acknowledge(self, visit: UploadVisitRequest) -> None:
        bare = UploadVisitRequest(id=visit.id, basket=visit.basket).SerializeToString()
        with self._database.transaction() as db:
            db.execute(
                "UPDATE visits SET state = 'sent', message = ? WHERE visit_id = ?", (bare, visit.basket.visit_id)
            )
            old = "position <= (SELECT max(position) FROM visits) - ?"
            db.execute(f"DELETE FROM visits WHERE {old} AND +state = 'sent'", (_SENT_KEPT,))

    def close(self) -> None:
        self._database.close()

    def _insert(self, visit: UploadVisitRequest, state: str, shelves: Mapping[str, Shelf]) -> None:
        with self._with_shelves(shelves) as db:
            row = visit.basket.visit_id, state, visit.SerializeToString()
            db.execute("INSERT INTO visits VALUES (NULL, ?, ?, ?, 0)", row)

    @contextmanager
    def _with_shelves(self, shelves: Mapping[str, Shelf]) -> Iterator[sqlite3.Connection]:
        """One transaction, so that after a crash no change is counted twice or not at all."""
        changed = [(name, shelf.to_bytes()) for name, shelf in shelves.items() if self._saved.get(name) is not shelf]
        with self._database.transaction() as db:
            yield db
            db.execute("DELETE FROM views")
            db.execute(f"DELETE FROM shelves WHERE camera NOT IN ({','.join('?' * len(shelves))})", list(shelves))
            db.executemany("INSERT OR REPLACE INTO shelves VALUES (?, ?)", changed)
        self._saved = shelves


def _from_view(data: bytes) -> Shelf:
    """Format 1 kept a small picture of each shelf while a visit was open."""
    with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
        return Shelf(arrays["image"])
