"""A restore forgets what came after its backup, but billing and the cabinets do not. So it begins a new history.

Visit numbers, feed positions and release numbers then go on from the time in milliseconds, which is beyond any that an
earlier history gave, however often the same backup is restored.
"""

import time
from dataclasses import asdict, dataclass, field

from sqlalchemy import Connection, Table, func, select

from vendsight.server.store.facts import announce, read_epoch, read_fact, write_fact
from vendsight.server.store.incidents import report
from vendsight.server.store.schema import feed, visits

_GAP = 1_000_000  # left when the clock is behind the backup


@dataclass(frozen=True)
class History:
    number: int = 0  # visit numbers and feed positions go on after it; 0 if there has been no restore
    gaps: list[list[int]] = field(default_factory=list)  # the feed's last position at each restore, and its next


def read_history(connection: Connection) -> History:
    return History(**read_fact(connection, "history"))


def begin_history(connection: Connection) -> History:
    position, earlier = last_position(connection), read_history(connection)
    last = max(position, connection.scalar(select(func.max(visits.c.number))) or 0, read_epoch(connection))
    # Never ahead of a sound clock, or the next restore would go back.
    number = now if (now := int(1000 * time.time())) > last else last + _GAP
    for table in (feed, visits):
        set_counter(connection, table, number)
    write_fact(connection, "history", asdict(history := History(number, [*earlier.gaps, [position, number]])))
    announce(connection, number)
    report(connection, "restore", "server")
    return history


def last_position(connection: Connection) -> int:
    """No position beyond this one has been given."""
    newest = connection.scalar(select(func.max(feed.c.position))) or 0
    return max(newest, read_history(connection).number, read_fact(connection, "pruned").get("position", 0))


def set_counter(connection: Connection, table: Table, last: int) -> None:
    if connection.dialect.name != "sqlite":
        key = next(iter(table.primary_key))
        connection.execute(select(func.setval(func.pg_get_serial_sequence(table.name, key.name), last + 1, False)))
    elif last:
        connection.exec_driver_sql("DELETE FROM sqlite_sequence WHERE name = ?", (table.name,))
        connection.exec_driver_sql("INSERT INTO sqlite_sequence VALUES (?, ?)", (table.name, last))
