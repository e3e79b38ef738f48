"""The feed that billing follows: every final basket and every correction, in order."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection, insert, select

from vendsight.core.errors import StateError
from vendsight.protos.v1.basket_pb2 import Basket
from vendsight.protos.v1.operator_pb2 import FollowBasketsResponse, Visit
from vendsight.server.store.basket_rules import due_between
from vendsight.server.store.database import Database
from vendsight.server.store.facts import read_fact, write_fact
from vendsight.server.store.history import last_position, read_history
from vendsight.server.store.schema import feed, revisions, visits

_PAGE = 200


def publish(connection: Connection, visit: Visit, first_position: int | None = None) -> None:
    """Positions are given under the write lock, so none can appear behind one that has been read."""
    row = {"visit": visit.number, "details": visit.SerializeToString(), "first_position": first_position}
    connection.execute(insert(feed).values(**row, at=time.time()))


class Feed:
    def __init__(self, database: Database) -> None:
        self._database = database

    def resume(self, follower: str, after: int) -> list[list[int]]:
        """The stretches of lost histories that this follower has handled, each as the positions before and at its end.

        A position in a restore's gap says how far it had come. That is kept, since a cabinet may send again much later.
        """
        with self._database.read() as connection:
            handled = read_fact(connection, "followers").get(follower, [])
            gap = next((start for start, end in read_history(connection).gaps if start < after <= end), None)
        if gap is None or [gap, after] in handled:
            return handled
        handled = [*(stretch for stretch in handled if stretch[0] != gap), [gap, after]]
        with self._database.write() as connection:
            write_fact(connection, "followers", read_fact(connection, "followers") | {follower: handled})
        return handled

    def page(self, after: int, handled: Sequence[Sequence[int]] = ()) -> list[FollowBasketsResponse]:
        query = select(feed, visits.c.id).join(visits).where(feed.c.position > after).order_by(feed.c.position)
        entries = []
        with self._database.read(snapshot=True) as connection:
            _check_position(connection, after)
            for row in connection.execute(query.limit(_PAGE)).all():
                entry = FollowBasketsResponse(position=row.position, visit=Visit.FromString(row.details))
                entry.visit.id = row.id
                if not any(start < (row.first_position or 0) <= end for start, end in handled):
                    entry.due.extend(due_between(_basket_before(connection, entry.visit), entry.visit.basket))
                entries.append(entry)
        return entries


def _check_position(connection: Connection, after: int) -> None:
    if not 0 <= after <= (last := last_position(connection)):
        raise StateError(f"this server never gave the position {after}; its last is {last}. Is it the right server?")
    if 0 < after < (pruned := read_fact(connection, "pruned").get("position", 0)):
        raise StateError(f"retention has deleted the entries from {after + 1} to {pruned}; go on after {pruned}")


def _basket_before(connection: Connection, visit: Visit) -> Basket:
    if not visit.revision:
        return Basket()
    earlier = select(revisions.c.details).filter_by(visit=visit.number, number=visit.revision - 1)
    return Visit.FromString(connection.scalar(earlier) or b"").basket
