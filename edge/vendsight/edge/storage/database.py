"""A SQLite file whose commits outlast a power cut. If it is damaged, it is made anew from what can still be read."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from vendsight.core.errors import StateError
from vendsight.edge.storage.damage import set_aside

T = TypeVar("T")
Row = tuple[Any, ...]

# Python 3.10 gives no error codes. Any other complaint about our own, fixed statements means damage.
_NOT_DAMAGE = "disk is full", "disk I/O error", "is locked", "unable to open", "closed database"
# A flipped bit can also change a value's type, or make a message that is not UTF-8.
_FAILURES = sqlite3.Error, TypeError, ValueError, MemoryError


@dataclass(frozen=True)
class Layout:
    format: int
    schema: str  # safe to run again, also on a file of an earlier format
    rescued: Mapping[str, Callable[[Row], bool]]  # tables worth copying from a damaged file, and which of their rows


class LocalDatabase:
    def __init__(self, path: Path, layout: Layout) -> None:
        self.path, self._layout = path, layout
        self.renewals = 0
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        try:
            self.run(lambda _: None)
        except (sqlite3.Error, OSError) as error:
            raise StateError(f"{path} cannot be opened: {error}") from None

    @property
    def has_vanished(self) -> bool:
        """Writes to a file that was deleted or replaced would succeed, and be lost."""
        with suppress(FileNotFoundError):
            return self.path.stat().st_ino != self._inode
        return True

    def run(self, job: Callable[[sqlite3.Connection], T]) -> T:
        """As one transaction. If it meets damage, it runs again on the new file."""
        with self._lock:
            try:
                if self._connection and self.has_vanished:
                    raise sqlite3.DatabaseError("it has been deleted or replaced")
                return self._run(job)
            except _FAILURES as error:
                if any(words in str(error) for words in _NOT_DAMAGE):
                    raise
                self.renew(error)
            return self._run(job)

    def renew(self, cause: object) -> None:
        with self._lock:
            self.close()
            self._connection, self.renewals = None, self.renewals + 1
            damaged = set_aside(self.path, cause)
            self._run(partial(self._rescue, damaged))

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()

    def _run(self, job: Callable[[sqlite3.Connection], T]) -> T:
        with self._connection or self._open() as connection:
            return job(connection)

    def _open(self) -> sqlite3.Connection:
        connection, ours = _connect(self.path), self._layout.format
        try:
            # The format is written twice, so that a flipped bit does not pass for a newer one.
            written = [connection.execute(f"PRAGMA {key}").fetchone()[0] for key in ("user_version", "application_id")]
            if min(written) > ours:
                raise StateError(f"{self.path} was written by a newer Vendsight")
            connection.execute("PRAGMA synchronous = FULL")
            if written != [ours, ours]:  # otherwise nothing is written, so that a full disk does not stop the start
                stamp = f"PRAGMA user_version = {ours}; PRAGMA application_id = {ours};"
                connection.executescript(f"PRAGMA journal_mode = WAL; BEGIN; {self._layout.schema} {stamp} COMMIT;")
        except BaseException:
            connection.close()
            raise
        self._connection, self._inode = connection, self.path.stat().st_ino
        return connection

    def _rescue(self, damaged: Path, connection: sqlite3.Connection) -> None:
        for table, is_sound in self._layout.rescued.items():
            for row in filter(is_sound, readable_rows(damaged, table)):
                with suppress(sqlite3.IntegrityError):  # it has been read twice, or its key is damaged
                    connection.execute(f"INSERT INTO {table} VALUES ({','.join('?' * len(row))})", row)


def readable_rows(path: Path, table: str) -> Iterator[Row]:
    """From each end of the table as far as the damage, so some may come twice."""
    for order in ("ASC", "DESC"):
        with suppress(*_FAILURES), closing(_connect(path)) as connection:
            connection.execute("PRAGMA writable_schema = ON")  # reads on past a damaged schema or a wrong length
            yield from connection.execute(f"SELECT * FROM {table} ORDER BY rowid {order}")
            return


def _connect(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, check_same_thread=False)
    connection.text_factory = lambda data: data.decode(errors="replace")
    return connection
