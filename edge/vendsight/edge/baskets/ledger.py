"""Visits on the cabinet's disk: the open one's shelves, and every basket until the server has it and long after."""

import time
from collections.abc import Mapping
from pathlib import Path

from vendsight.edge.baskets.view import View
from vendsight.edge.database import LocalDatabase
from vendsight.protos.v1.device_pb2 import UploadVisitRequest

_SCHEMA = """
CREATE TABLE IF NOT EXISTS visits (
    position INTEGER PRIMARY KEY, visit_id TEXT NOT NULL UNIQUE, state TEXT NOT NULL, message BLOB NOT NULL, tried REAL
);
CREATE INDEX IF NOT EXISTS by_state ON visits (state, tried);
CREATE TABLE IF NOT EXISTS views (camera TEXT PRIMARY KEY, view BLOB NOT NULL);
"""
_SENT_KEPT = 20_000  # so that a repeated call still finds its basket


class Ledger:
    """A visit is `open`, then `closed`, then `sent`. Nothing but a sent one is ever deleted."""

    def __init__(self, path: Path) -> None:
        self._database = LocalDatabase(path, _SCHEMA)

    def find(self, visit_id: str) -> tuple[UploadVisitRequest, bool] | None:
        """The visit, and whether it is open."""
        with self._database.transaction() as db:
            row = db.execute("SELECT message, state = 'open' FROM visits WHERE visit_id = ?", (visit_id,)).fetchone()
        return row and (UploadVisitRequest.FromString(row[0]), bool(row[1]))

    def open_visit(self) -> UploadVisitRequest | None:
        with self._database.transaction() as db:
            row = db.execute("SELECT message FROM visits WHERE state = 'open'").fetchone()
        return row and UploadVisitRequest.FromString(row[0])

    def views(self) -> dict[str, View]:
        with self._database.transaction() as db:
            return {camera: View.from_bytes(view) for camera, view in db.execute("SELECT camera, view FROM views")}

    def begin(self, visit: UploadVisitRequest, views: Mapping[str, View]) -> None:
        with self._database.transaction() as db:
            row = visit.basket.visit_id, visit.SerializeToString()
            db.execute("INSERT INTO visits VALUES (NULL, ?, 'open', ?, 0)", row)
            db.executemany("INSERT INTO views VALUES (?, ?)", [(name, view.to_bytes()) for name, view in views.items()])

    def end(self, visit: UploadVisitRequest) -> None:
        with self._database.transaction() as db:
            row = visit.SerializeToString(), visit.basket.visit_id
            db.execute("UPDATE visits SET state = 'closed', message = ? WHERE visit_id = ?", row)
            db.execute("DELETE FROM views")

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
