"""Handing review groups to reviewers, so that no two get the same crops."""

import time
from collections.abc import Collection

from sqlalchemy import delete, insert, select

from vendsight.protos.v1.operator_pb2 import ReviewGroup
from vendsight.server.store.database import Database
from vendsight.server.store.labels import read_group
from vendsight.server.store.schema import QUEUED, claims, samples

_HELD_SECONDS = 600
_SEARCHED = 3000


class Claims:
    def __init__(self, database: Database) -> None:
        self._database = database

    def take(self, reviewer: str, count: int, passed: Collection[str]) -> list[ReviewGroup]:
        """The best groups that nobody else holds, in place of those that the reviewer held."""
        with self._database.write() as connection:
            connection.execute(
                delete(claims).where((claims.c.reviewer == reviewer) | (claims.c.expires_at < time.time()))
            )
            barred = {*passed, *connection.scalars(select(claims.c.group_name))}
            best = select(samples.c.group_name).where(QUEUED).order_by(samples.c.worth.desc()).limit(_SEARCHED)
            names: list[str] = []
            with connection.scalars(best) as waiting:
                for name in waiting:
                    names += [name] * (name not in barred and name not in names)
                    if len(names) == count:
                        break
            for name in names:
                connection.execute(
                    insert(claims).values(group_name=name, reviewer=reviewer, expires_at=time.time() + _HELD_SECONDS)
                )
            return [read_group(connection, name) for name in names]
