"""One archive of all that a server holds, keys included. It restores onto either database and either blob store."""

import base64
import json
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from alembic import command
from alembic.migration import MigrationContext
from sqlalchemy import Connection, LargeBinary, MetaData, Table, func, insert, inspect, select

from vendsight.core.errors import InputError, StateError
from vendsight.core.files import CHUNK_BYTES, atomic_file, sole_user
from vendsight.core.progress import Progress, silent
from vendsight.server.config import ServerSettings
from vendsight.server.retention import needed_blobs
from vendsight.server.store.database import migration_config
from vendsight.server.store.history import begin_history, set_counter
from vendsight.server.store.home import open_blobs, open_database
from vendsight.server.store.schema import metadata

_BATCH = 500


def back_up(settings: ServerSettings, path: Path, progress: Progress = silent) -> None:
    """Safe while the server runs: the tables are read at one moment, and blobs never change."""
    if not settings.database and not (settings.home / "server.db").exists():
        raise InputError(f"{settings.home} is not a server's folder")
    if path.exists():
        raise InputError(f"{path} exists; give a new name")
    settings.home.mkdir(0o700, parents=True, exist_ok=True)
    database, blobs = open_database(settings), open_blobs(settings)
    with atomic_file(path) as file, zipfile.ZipFile(file, "w") as archive, database.read(snapshot=True) as connection:
        archive.writestr("revision", MigrationContext.configure(connection).get_current_revision() or "")
        for done, table in enumerate(metadata.sorted_tables):
            progress("Copying tables", done, len(metadata.tables))
            with archive.open(f"tables/{table.name}.jsonl", "w", force_zip64=True) as lines:
                for row in connection.execute(
                    select(table).order_by(*table.primary_key).execution_options(yield_per=_BATCH)
                ):
                    lines.write(
                        json.dumps(dict(row._mapping), default=lambda data: base64.b64encode(data).decode()).encode()
                        + b"\n"
                    )
        needed = sorted(needed_blobs(connection, blobs))
        for done, sha256 in enumerate(needed):
            progress("Copying files", done, len(needed))
            archive.write(blobs.path(sha256), f"blobs/{sha256}")
    database.close()


def restore(settings: ServerSettings, path: Path, progress: Progress = silent) -> None:
    """Into an empty database only, whole or not at all."""
    with sole_user(settings.home, "server"):
        database, blobs = open_database(settings, revision=None), open_blobs(settings)
        try:
            with zipfile.ZipFile(path) as archive, database.write(is_long=True) as connection:
                if inspect(connection).get_table_names():
                    raise StateError(
                        "this server already has a database; restore into a new folder or an empty database"
                    )
                command.upgrade(migration_config(connection), archive.read("revision").decode())
                _load_tables(connection, archive, progress)
                command.upgrade(migration_config(connection), "head")
                begin_history(connection)
                names = [name for name in archive.namelist() if name.startswith("blobs/")]
                for done, name in enumerate(names):
                    progress("Restoring files", done, len(names))
                    with archive.open(name) as file:
                        blobs.put(name.removeprefix("blobs/"), iter(lambda: file.read(CHUNK_BYTES), b""))
        except (zipfile.BadZipFile, zlib.error, KeyError, ValueError) as error:
            raise InputError(f"{path} is not a whole Vendsight backup ({error})") from None
        finally:
            database.close()


def _load_tables(connection: Connection, archive: zipfile.ZipFile, progress: Progress) -> None:
    then = MetaData()  # as the backup's own revision had them
    then.reflect(connection, only=lambda name, _: name != "alembic_version")
    for done, table in enumerate(then.sorted_tables):
        progress("Restoring tables", done, len(then.tables))
        with archive.open(f"tables/{table.name}.jsonl") as lines:
            rows = _rows(table, lines)
            while batch := list(islice(rows, _BATCH)):
                connection.execute(insert(table), batch)
        _move_counter(connection, table)


def _rows(table: Table, lines: Any) -> Iterator[dict[str, Any]]:
    binary = [column.name for column in table.columns if isinstance(column.type, LargeBinary)]
    for row in map(json.loads, lines):
        yield row | {name: base64.b64decode(row[name]) for name in binary if row[name] is not None}


def _move_counter(connection: Connection, table: Table) -> None:
    key = next(iter(table.primary_key))
    if key.type.python_type is int and not key.foreign_keys:
        set_counter(connection, table, connection.scalar(select(func.max(key))) or 0)
