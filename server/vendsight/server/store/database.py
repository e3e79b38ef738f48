"""Opening the database, and its two kinds of transaction."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Column, Connection, Row, Select, create_engine, event
from sqlalchemy.exc import DatabaseError

from vendsight.core.errors import InputError, StateError

PAGE = 500


class Database:
    def __init__(self, path: Path) -> None:
        path.touch(0o600)
        self._engine = create_engine(URL.create("sqlite", database=str(path)), pool_size=8, max_overflow=-1)
        self._writer = threading.Lock()  # SQLite's own wait for the write lock is a slow poll
        event.listen(self._engine, "connect", _configure)
        try:
            with self.write() as connection:
                command.upgrade(migration_config(connection), "head")
        except CommandError as error:
            raise StateError(f"{path} was written by a newer Vendsight ({error})") from None
        except DatabaseError as error:
            raise StateError(f"{path} cannot be opened: {error.orig}") from None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        with self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Takes the write lock at once: a transaction that reads first and then writes fails without waiting."""
        with self._writer, self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        self._engine.dispose()


def migration_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
    return config


def read_page(connection: Connection, query: Select[Any], key: Column[Any], token: str) -> tuple[list[Row[Any]], str]:
    """The rows whose key follows the token, and the token for the next page."""
    if token:
        if key.type.python_type is int and not (token.isdecimal() and len(token) < 18):
            raise InputError("the page token is not one that this list gave")
        query = query.where(key > key.type.python_type(token))
    rows = list(connection.execute(query.order_by(key).limit(PAGE)))
    return rows, str(rows[-1]._mapping[key]) if len(rows) == PAGE else ""


def _configure(connection: Any, _: object) -> None:
    connection.isolation_level = None  # transactions are begun by hand, above
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
