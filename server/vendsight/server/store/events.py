"""The audit log: who did what. An entry is written in the same transaction as its act."""

import logging
import textwrap
import time

from sqlalchemy import Connection, insert, select

from vendsight.protos.v1.operator_pb2 import Event, ListEventsResponse
from vendsight.server.store.database import Database, read_page
from vendsight.server.store.schema import events
from vendsight.server.store.times import timestamp

log = logging.getLogger(__name__)


def record(connection: Connection, author: str, action: str, subject: str) -> None:
    connection.execute(insert(events).values(at=time.time(), author=author, action=action, subject=subject))
    log.info("%s %s %s", author, action, textwrap.shorten(subject, 80))


def list_events(database: Database, token: str, newest_first: bool = False) -> ListEventsResponse:
    with database.read() as connection:
        rows, next_token = read_page(connection, select(events), events.c.number, token, newest_first)
    listed = (
        Event(number=r.number, at=timestamp(r.at), author=r.author, action=r.action, subject=r.subject) for r in rows
    )
    return ListEventsResponse(events=listed, next_page_token=next_token)
