"""Handing crops to reviewers, so that no two get the same."""

import time

from sqlalchemy import delete, insert, select

from vendsight.protos.v1.operator_pb2 import ReviewGroup
from vendsight.server.store.database import Database
from vendsight.server.store.labels import read_group
from vendsight.server.store.schema import QUEUED, claims, samples

_HELD_SECONDS = 900
_FREE = samples.c.number.not_in(select(claims.c.sample))


class Claims:
    def __init__(self, database: Database) -> None:
        self._database = database

    def take(self, reviewer: str, count: int, let_go: bool) -> list[ReviewGroup]:
        """The best groups of crops that nobody holds. A crop that is skipped stays held for a while."""
        with self._database.write() as connection:
            connection.execute(delete(claims).where(claims.c.expires_at < time.time()))
            if let_go:
                connection.execute(delete(claims).where(claims.c.reviewer == reviewer))
            best = select(samples.c.group_name).where(QUEUED, _FREE).order_by(samples.c.worth.desc()).limit(1)
            groups: list[ReviewGroup] = []
            while len(groups) < count and (name := connection.scalar(best)):
                groups.append(group := read_group(connection, name, also=_FREE))
                holding = insert(claims).values(reviewer=reviewer, expires_at=time.time() + _HELD_SECONDS)
                connection.execute(holding, [{"sample": item.number} for item in group.samples])
        return groups
