"""Single stored values."""

from typing import Any

from sqlalchemy import Connection, insert, select, update

from vendsight.server.store.schema import facts


def read_fact(connection: Connection, name: str) -> dict[str, Any]:
    return connection.scalar(select(facts.c.value).where(facts.c.name == name)) or {}


def write_fact(connection: Connection, name: str, value: dict[str, Any]) -> None:
    if not connection.execute(update(facts).where(facts.c.name == name).values(value=value)).rowcount:
        connection.execute(insert(facts).values(name=name, value=value))


def read_epoch(connection: Connection) -> int:
    return read_fact(connection, "epoch").get("number", 0)


def announce(connection: Connection, at_least: int = 0) -> None:
    """Something that devices follow has changed. Every replica notices the new number, and releases carry it."""
    write_fact(connection, "epoch", {"number": max(read_epoch(connection) + 1, at_least)})
