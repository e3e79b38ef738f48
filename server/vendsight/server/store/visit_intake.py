"""Storing the visits that cabinets send, each once."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, exists, func, insert, select

from vendsight.core.errors import InputError
from vendsight.protos.v1.basket_pb2 import VISIT_KIND_SALE, VISIT_KIND_UNATTENDED, Basket, VisitKind
from vendsight.protos.v1.device_pb2 import Evidence, Receipt, UploadVisitRequest
from vendsight.server.store.basket_rules import clock_is_wrong
from vendsight.server.store.database import Database
from vendsight.server.store.facts import read_fact
from vendsight.server.store.feed import publish
from vendsight.server.store.history import begin_history, read_history
from vendsight.server.store.ledgers import check_counts, note_arrival
from vendsight.server.store.products import complete_lines, note_sale
from vendsight.server.store.sample_rules import check_id, check_sample
from vendsight.server.store.samples import insert_samples
from vendsight.server.store.schema import evidence, feed, samples, visits
from vendsight.server.store.visits import read_visit

_MAX_BASKET_BYTES, _MOST_EVIDENCE = 256 << 10, 64


class VisitIntake:
    def __init__(self, database: Database, fleet: str) -> None:
        self._database, self._fleet = database, fleet

    def add(self, device_id: str, upload: UploadVisitRequest) -> Receipt:
        """A bad crop is dropped, never the basket with it."""
        _check(upload)
        crops = {}
        for item in upload.evidence[:_MOST_EVIDENCE]:
            with suppress(InputError):
                check_sample(item.sample)
                crops[item.sample.id] = item
        with self._database.write() as connection:
            number = _find(connection, device_id, upload)
            is_new = number is None and not self._was_dealt_with(connection, upload)
            if is_new:
                number = _store(connection, device_id, upload, crops)
            note_arrival(connection, device_id, upload.ledger, upload.serial, is_new)
            return upload.receipt if number is None else self._receipt(connection, number)

    def _was_dealt_with(self, connection: Connection, upload: UploadVisitRequest) -> bool:
        """By another fleet, or by this one so long ago that retention has deleted it."""
        pruned_before = read_fact(connection, "pruned").get("before", 0)
        is_ours_and_recent = upload.receipt.fleet == self._fleet and upload.receipt.received_at >= pruned_before
        return upload.HasField("receipt") and not is_ours_and_recent

    def _receipt(self, connection: Connection, number: int) -> Receipt:
        row = connection.execute(select(visits).filter_by(number=number)).one()
        first = select(func.coalesce(feed.c.first_position, feed.c.position)).filter_by(visit=number)
        went_straight = not Basket.FromString(row.basket).marks
        position = connection.scalar(first.order_by(feed.c.position).limit(1)) if went_straight else 0
        return Receipt(fleet=self._fleet, number=number, position=position, received_at=row.received_at)


def _check(upload: UploadVisitRequest) -> None:
    basket = upload.basket
    check_id(upload.id)
    check_counts(upload.ledger, upload.serial, upload.history, upload.receipt.number, upload.receipt.position)
    if basket.ByteSize() > _MAX_BASKET_BYTES or not basket.kind or basket.kind not in VisitKind.values():
        raise InputError(f"a basket needs a kind, and holds at most {_MAX_BASKET_BYTES} bytes")
    if any(not 0 <= count <= 10_000 for line in basket.lines for count in (line.taken, line.added, line.moved)):
        raise InputError("a basket's counts must be from 0 to 10000")
    for moment in (basket.opened_at, basket.closed_at):
        moment.seconds, moment.nanos = min(max(moment.seconds, 0), 2**37), 0
    basket.charge = basket.kind == VISIT_KIND_SALE and not basket.marks


def _find(connection: Connection, device_id: str, upload: UploadVisitRequest) -> int | None:
    """A cabinet that has been enrolled anew may send what it sent as its former self."""
    for row in connection.execute(select(visits).filter_by(id=upload.id)):
        stored, basket = Basket.FromString(row.basket), upload.basket
        is_same = (stored.visit_id, stored.opened_at) == (basket.visit_id, basket.opened_at)
        if row.device_id == device_id or (is_same and upload.serial):
            return row.number
    return None


def _store(connection: Connection, device_id: str, upload: UploadVisitRequest, crops: Mapping[str, Evidence]) -> int:
    basket, now = upload.basket, time.time()
    is_attended = basket.kind != VISIT_KIND_UNATTENDED
    complete_lines(connection, basket.lines)
    row = {
        "device_id": device_id,
        "id": upload.id,
        "basket": basket.SerializeToString(),
        "revision": 0,
        "received_at": now,
        "needs_review": is_attended and bool(basket.marks),
        "history": upload.history,
        "clock_is_wrong": clock_is_wrong(upload, now),
    }
    if upload.HasField("receipt"):
        row |= _as_it_was(connection, upload.receipt, now)
    number = connection.execute(insert(visits).values(row).returning(visits.c.number)).scalar_one()
    _link_evidence(connection, device_id, number, crops)
    if is_attended and not basket.marks:
        note_sale(connection, basket)
        publish(connection, read_visit(connection, number), upload.receipt.position or None)
    return number


def _as_it_was(connection: Connection, receipt: Receipt, now: float) -> dict[str, Any]:
    """The columns of a visit that the server once acknowledged, and has forgotten."""
    history = read_history(connection)
    if receipt.number > history.number:  # the database was put back by other means than `restore`
        history = begin_history(connection)
    is_free = 0 < receipt.number <= history.number and not connection.scalar(
        select(visits.c.number).filter_by(number=receipt.number)
    )
    columns: dict[str, Any] = {"received_at": min(now, receipt.received_at), "history": -1}
    return columns | {"number": receipt.number} if is_free else columns


def _link_evidence(connection: Connection, device_id: str, number: int, crops: Mapping[str, Evidence]) -> None:
    if not crops:
        return
    insert_samples(connection, device_id, [item.sample for item in crops.values()])
    # A question about an object that arrived may have come first, by itself.
    unlinked = ~exists().where(evidence.c.sample == samples.c.number)
    stored = select(samples.c.id, samples.c.number).where(samples.c.id.in_(crops), unlinked)
    for key, sample in connection.execute(stored.where(samples.c.device_id == device_id)).all():
        link = {"camera": crops[key].camera[:100].replace("\0", ""), "after": crops[key].after}
        connection.execute(insert(evidence).values(visit=number, sample=sample, **link))
