"""Opening the database, and its kinds of transaction."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Column, Connection, Row, Select, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DatabaseError, InternalError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from vendsight.core.errors import InputError, StateError

PAGE = 500
STORAGE_FAULTS = OperationalError, InternalError, PoolTimeoutError, OSError  # which are worth another try
# PostgreSQL ends a writer that falls silent, as on a replica that is lost, well before those behind it give up.
SILENT_SECONDS, WAITING_SECONDS = 10, 25
_FLEET_LOCK = 0x76656E64
# A replica that has lost the database finds out in seconds, not in the kernel's quarter of an hour.
_CONNECTION = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}


class Database:
    """Writes take turns, on every replica, so that rules can be checked by reading first."""

    def __init__(self, location: Path | str, revision: str | None = "head") -> None:
        url = _url(location)
        self.is_sqlite = url.drivername == "sqlite"
        self._engine = create_engine(
            url, pool_size=8, max_overflow=24, pool_pre_ping=not self.is_sqlite, hide_parameters=True
        )
        self._writer = threading.Lock()  # SQLite's own wait for the write lock is a slow poll
        if self.is_sqlite:
            event.listen(self._engine, "connect", _configure)
        name = url.database if self.is_sqlite else url.render_as_string(hide_password=True).partition("?")[0]
        try:
            with self.write(is_long=True) as connection:
                if revision:
                    command.upgrade(migration_config(connection), revision)
        except CommandError as error:
            raise StateError(f"{name} was written by a newer Vendsight ({error})") from None
        except DatabaseError as error:
            raise StateError(f"{name} cannot be opened: {error.orig}") from None

    @contextmanager
    def read(self, snapshot: bool = False) -> Iterator[Connection]:
        """With `snapshot`, every query sees the same moment. On SQLite they always do."""
        with self._engine.begin() as connection:
            if self.is_sqlite or snapshot:
                connection.exec_driver_sql(
                    "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
                )
            yield connection

    @contextmanager
    def write(self, own_rows: bool = False, is_long: bool = False) -> Iterator[Connection]:
        """`own_rows` is for one device's uploads and heartbeats, which on PostgreSQL need wait for no others.

        Unless `is_long`, as a migration or a restore is, the block must wait for nothing but the database.
        """
        takes_turn = self.is_sqlite or not own_rows
        if takes_turn and not self._writer.acquire(timeout=WAITING_SECONDS):
            raise TimeoutError("another write has held the database too long")
        try:
            with self._engine.begin() as connection:
                if self.is_sqlite:  # at once: a transaction that reads first and then writes fails without waiting
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                else:
                    connection.exec_driver_sql(_opening(own_rows, is_long))
                yield connection
        finally:
            if takes_turn:
                self._writer.release()

    def close(self) -> None:
        self._engine.dispose()


def migration_config(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
    return config


def read_page(
    connection: Connection,
    query: Select[Any],
    key: Column[Any],
    token: str,
    newest_first: bool = False,
    size: int = PAGE,
) -> tuple[list[Row[Any]], str]:
    """The rows whose key follows the token, and the token for the next page."""
    if token:
        if key.type.python_type is int and not (token.isdecimal() and len(token) < 18):
            raise InputError("the page token is not one that this list gave")
        last = key.type.python_type(token)
        query = query.where(key < last if newest_first else key > last)
    rows = list(connection.execute(query.order_by(key.desc() if newest_first else key).limit(size)))
    return rows, str(rows[-1]._mapping[key]) if len(rows) == size else ""


def _opening(own_rows: bool, is_long: bool) -> str:
    limits = {"idle_in_transaction_session_timeout": SILENT_SECONDS, "statement_timeout": WAITING_SECONDS}
    statements = [] if is_long else [f"SET LOCAL {name} = '{seconds}s'" for name, seconds in limits.items()]
    if not own_rows:
        statements.append(f"SELECT pg_advisory_xact_lock({_FLEET_LOCK})")
    return "; ".join(statements)


def _url(location: Path | str) -> URL:
    if isinstance(location, Path):
        location.touch(0o600)
        return URL.create("sqlite", database=str(location))
    try:
        if (url := make_url(location)).drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            return url.set(drivername="postgresql+psycopg", query={**_CONNECTION, **url.query})
    except (ArgumentError, ValueError):
        pass
    raise InputError("expected the database as postgresql://USER:PASSWORD@HOST/NAME")


def _configure(connection: Any, _: object) -> None:
    connection.isolation_level = None  # transactions are begun by hand, above
    for pragma in ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
