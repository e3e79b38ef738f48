"""Things that happened once, and stay alerts until a person dismisses them."""

from typing import Literal

from sqlalchemy import Connection, delete, insert, select

from vendsight.core.errors import NotFoundError
from vendsight.server.store.database import Database
from vendsight.server.store.events import record
from vendsight.server.store.schema import incidents

Kind = Literal["lost_visits", "lost_samples", "ledger", "copied", "restore"]


def report(connection: Connection, kind: Kind, subject: str, count: int = 0) -> None:
    """More of a kind adds to its count under a new number, so that a stale page cannot dismiss it unseen."""
    earlier = connection.execute(select(incidents).filter_by(kind=kind, subject=subject)).first()
    if earlier and not count:
        return
    connection.execute(delete(incidents).filter_by(kind=kind, subject=subject))
    total = min(count + (earlier.total if earlier else 0), 2**62)
    connection.execute(insert(incidents).values(kind=kind, subject=subject, total=total))


def dismiss(database: Database, number: int, author: str) -> None:
    with database.write() as connection:
        row = connection.execute(delete(incidents).filter_by(number=number).returning(incidents)).first()
        if row is None:
            raise NotFoundError(f"alert {number} has been dismissed, or more has happened since; list the alerts again")
        record(connection, author, "dismissed", f"the alert {row.kind} of {row.subject}, which counted {row.total}")
