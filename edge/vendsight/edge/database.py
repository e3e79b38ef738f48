"""A SQLite file on the cabinet's disk, whose commits outlast a power cut."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vendsight.core.errors import StateError

log = logging.getLogger(__name__)


class LocalDatabase:
    def __init__(self, path: Path, schema: str, format_version: int = 1) -> None:
        """The schema must be safe to run again on a file of an earlier format."""
        self._lock, self._format = threading.RLock(), format_version
        try:
            self._open(path, schema)
        except sqlite3.OperationalError as error:
            raise StateError(f"{path} cannot be opened: {error}") from None
        except sqlite3.DatabaseError as error:  # a cabinet must go on selling
            self._connection.close()
            log.error("%s is damaged (%s); it is kept aside, and a new one begun.", path, error)
            path.rename(path.with_name(f"{path.name}.damaged-{time.time_ns()}"))
            self._open(path, schema)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._connection:
            yield self._connection

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _open(self, path: Path, schema: str) -> None:
        self._connection = sqlite3.connect(path, check_same_thread=False)
        written = self._connection.execute("PRAGMA user_version").fetchone()[0]
        if written > self._format:
            raise StateError(f"{path} was written by a newer Vendsight")
        self._connection.execute("PRAGMA synchronous = FULL")
        if written < self._format:  # otherwise nothing is written, so that a full disk does not stop the start
            self._connection.executescript(f"PRAGMA journal_mode = WAL; {schema} PRAGMA user_version = {self._format};")
