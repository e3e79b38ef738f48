"""Single stored values."""

from typing import Any

from sqlalchemy import Connection, insert, select, update

from vendsight.server.store.schema import facts


def read_fact(connection: Connection, name: str) -> dict[str, Any]:
    return connection.scalar(select(facts.c.value).where(facts.c.name == name)) or {}


def write_fact(connection: Connection, name: str, value: dict[str, Any]) -> None:
    if not connection.execute(update(facts).where(facts.c.name == name).values(value=value)).rowcount:
        connection.execute(insert(facts).values(name=name, value=value))
