"""Records that must not be lost or altered: in memory, and with checksums in two files.

Either file mends the other. An attachment is bulky and can be done without, so it is in the first file alone.
"""

import sqlite3
import threading
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from vendsight.edge.storage.database import Layout, LocalDatabase, Row
from vendsight.edge.storage.disk import Disk

FILES = "visits.db", "receipts.db"
Changes = Mapping[str, bytes | None]  # None deletes


class Record(NamedTuple):
    stamp: int  # rises with every write, so the newer of two copies is known
    value: bytes


def _checksum(key: str, record: Record) -> int:
    return zlib.crc32(record.value, zlib.crc32(f"{key} {record.stamp}".encode()))


def _is_sound(row: Row) -> bool:
    return tuple(map(type, row)) == (str, int, bytes, int) and _checksum(row[0], Record(*row[1:3])) == row[3]


_TABLES = "records", "attachments"
_SCHEMA = "CREATE TABLE IF NOT EXISTS {} (key TEXT PRIMARY KEY, stamp INTEGER, value BLOB, checksum INTEGER);"
_LAYOUT = Layout(2, "".join(map(_SCHEMA.format, _TABLES)), dict.fromkeys(_TABLES, _is_sound))


class Vault:
    def __init__(self, home: Path, disk: Disk) -> None:
        self._disk, self._lock = disk, threading.RLock()
        disk.fault()  # even reading takes a little room
        vanished = [path for name in FILES if not ((path := home / name).exists() and path.stat().st_size)]
        self._copies = [_Copy(home / name) for name in FILES]
        self.first_file = self._copies[0].database
        found = [copy.read() for copy in self._copies]
        by_age = sorted((pair for records in found for pair in records.items()), key=lambda pair: pair[1].stamp)
        self._records, self._stamp = dict(by_age), by_age[-1][1].stamp if by_age else 0
        for copy, records in zip(self._copies, found, strict=True):
            copy.behind = {key for key, record in self._records.items() if records.get(key) != record}
            if self._records and copy.database.path in vanished:
                copy.database.renew("it was missing or empty")
        self.mend()

    def get(self, key: str) -> bytes | None:
        return record.value if (record := self._records.get(key)) else None

    def values(self, prefix: str) -> list[bytes]:
        with self._lock:
            return [record.value for key, record in self._records.items() if key.startswith(prefix)]

    def attachment(self, key: str) -> bytes | None:
        found = self.first_file.run(partial(_select, "SELECT * FROM attachments WHERE key = ?", [key]))
        return found[key].value if key in found else None

    def write(self, records: Changes, attachments: Changes | None = None) -> None:
        """On disk when it returns. If it raises, nothing has changed."""
        with self._lock:
            self._stamp += 1
            changes, attached = self._stamped(records), self._stamped(attachments or {})
            first, second = self._copies
            try:
                first.write(self._records, changes, attached)
            except (sqlite3.Error, OSError):
                self._disk.make_room()
                first.write(self._records, changes, attached)
            for key, record in changes.items():
                if record:
                    self._records[key] = record
                else:
                    self._records.pop(key, None)
            second.behind |= changes.keys()
            self.mend()

    def mend(self) -> None:
        """Give each file what it lacks. One that cannot be written stays behind, until the next call."""
        with self._lock:
            for copy in self._copies:
                if copy.needs_mending:
                    with suppress(sqlite3.Error, OSError):
                        copy.write(self._records, {}, {})

    def close(self) -> None:
        self.mend()
        for copy in self._copies:
            copy.database.close()

    def _stamped(self, changes: Changes) -> dict[str, Record | None]:
        return {key: None if value is None else Record(self._stamp, value) for key, value in changes.items()}


class _Copy:
    def __init__(self, path: Path) -> None:
        self.database = LocalDatabase(path, _LAYOUT)
        self.behind: set[str] = set()
        self._filled_after = 0  # renewals

    @property
    def needs_mending(self) -> bool:
        return bool(self.behind) or self.database.renewals != self._filled_after or self.database.has_vanished

    def read(self) -> dict[str, Record]:
        def job(db: sqlite3.Connection) -> dict[str, Record]:
            # Every row may read well while a damaged index sends the next write to the wrong one.
            if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict)
            return _select("SELECT * FROM records", [], db)

        return self.database.run(job)

    def write(
        self, held: Mapping[str, Record], changes: Mapping[str, Record | None], attached: Mapping[str, Record | None]
    ) -> None:
        def job(db: sqlite3.Connection) -> int:
            lacking: Iterable[str] = self.behind if self.database.renewals == self._filled_after else held
            _store(db, "records", {**{key: held.get(key) for key in lacking}, **changes})
            _store(db, "attachments", attached)
            return self.database.renewals

        self._filled_after, self.behind = self.database.run(job), set()


def _select(query: str, values: list[str], db: sqlite3.Connection) -> dict[str, Record]:
    rows = db.execute(query, values).fetchall()
    if not all(map(_is_sound, rows)):
        raise sqlite3.DatabaseError("a row does not match its checksum")
    return {key: Record(stamp, value) for key, stamp, value, _ in sorted(rows, key=lambda row: row[1])}


def _store(db: sqlite3.Connection, table: str, records: Mapping[str, Record | None]) -> None:
    db.executemany(f"DELETE FROM {table} WHERE key = ?", [[key] for key, record in records.items() if not record])
    rows = [(key, *record, _checksum(key, record)) for key, record in records.items() if record]
    db.executemany(f"INSERT OR REPLACE INTO {table} VALUES (?, ?, ?, ?)", rows)
