"""Reading visits, and settling them."""

import time
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Connection, Row, insert, select, update

from vendsight.core.errors import InputError, NotFoundError, StateError
from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.protos.v1.basket_pb2 import VISIT_KIND_SALE, VISIT_KIND_UNATTENDED, Basket, Line
from vendsight.server.store.basket_rules import say_the_same
from vendsight.server.store.database import Database, read_page
from vendsight.server.store.devices import find_device
from vendsight.server.store.events import record
from vendsight.server.store.feed import publish
from vendsight.server.store.history import read_history
from vendsight.server.store.labels import review
from vendsight.server.store.products import complete_lines, find_product, note_sale
from vendsight.server.store.schema import devices, evidence, revisions, samples, visits
from vendsight.server.store.times import timestamp

_MOST_OF_A_PRODUCT = 10_000
_LISTING = select(visits, devices.c.name).join(devices)
_AS_STORED = "number", "id", "device_id", "needs_review", "revision", "corrected_by", "clock_is_wrong"
_PAGE = 200


class Visits:
    def __init__(self, database: Database) -> None:
        self._database = database

    def correct(self, request: pb.CorrectVisitRequest, author: str) -> pb.Visit:
        with self._database.write() as connection:
            visit = read_visit(connection, request.number)
            if visit.basket.kind == VISIT_KIND_UNATTENDED:
                raise InputError("a change with no visit open is only a record; there is nothing to settle")
            if request.confirm and request.lines:
                raise InputError("either confirm the lines, or give new ones")
            if strays := request.labels.keys() - {item.sample for item in visit.evidence}:
                raise InputError(f"sample {min(strays)} is not evidence of this visit")
            lines = _lines_seen(connection, visit, request) if request.confirm else _checked(connection, request.lines)
            is_unchanged = not visit.needs_review and say_the_same(lines, visit.basket.lines)
            if request.revision != visit.revision:
                if is_unchanged and (visit.revision - 1, visit.corrected_by) == (request.revision, author):
                    return visit  # a second click, or the first answer was lost
                raise StateError(_stale(visit, request.revision))
            review(connection, request.labels, author)
            action = "confirmed" if request.confirm or is_unchanged else "corrected"
            record(connection, author, action, f"visit {visit.number}")
            return visit if is_unchanged else _revise(connection, visit, lines, author)

    def get(self, number: int) -> pb.GetVisitResponse:
        with self._database.read(snapshot=True) as connection:
            visit = read_visit(connection, number)
            rows = connection.execute(select(revisions).filter_by(visit=number).order_by(revisions.c.number))
            earlier = [(pb.Visit.FromString(row.details), row.at) for row in rows] or [(visit, None)]
        reply = pb.GetVisitResponse(visit=visit)
        for each, at in earlier:
            moment = (timestamp(at) if at else None) if each.revision else visit.received_at
            reply.revisions.add(number=each.revision, author=each.corrected_by, at=moment, lines=each.basket.lines)
        return reply

    def page(
        self, request: pb.ListVisitsRequest, newest_first: bool = False, size: int = _PAGE
    ) -> pb.ListVisitsResponse:
        with self._database.read() as connection:
            query = _LISTING.where(visits.c.needs_review) if request.needs_review else _LISTING
            if request.device:
                query = query.where(visits.c.device_id == find_device(connection, request.device).id)
            rows, next_token = read_page(connection, query, visits.c.number, request.page_token, newest_first, size)
            return pb.ListVisitsResponse(visits=_to_wire(connection, rows), next_page_token=next_token)


def read_visit(connection: Connection, number: int) -> pb.Visit:
    if not (found := _to_wire(connection, list(connection.execute(_LISTING.where(visits.c.number == number))))):
        raise NotFoundError(f"there is no visit {number}")
    return found[0]


def _stale(visit: pb.Visit, seen: int) -> str:
    settled = f", settled by {visit.corrected_by}" if visit.revision else ""
    return (
        f"visit {visit.number} is at revision {visit.revision}{settled}, and this correction is of revision {seen}; "
        "look at it again, and correct that revision"
    )


def _lines_seen(connection: Connection, visit: pb.Visit, request: pb.CorrectVisitRequest) -> list[Line]:
    seen = connection.scalar(select(revisions.c.details).filter_by(visit=visit.number, number=request.revision))
    return list((pb.Visit.FromString(seen) if seen else visit).basket.lines)


def _revise(connection: Connection, visit: pb.Visit, lines: list[Line], author: str) -> pb.Visit:
    basket = Basket()
    basket.CopyFrom(visit.basket)
    basket.ClearField("lines")
    basket.lines.extend(lines)
    basket.charge = basket.kind == VISIT_KIND_SALE
    complete_lines(connection, basket.lines)
    note_sale(connection, basket)
    values = {"basket": basket.SerializeToString(), "revision": visit.revision + 1, "corrected_by": author}
    connection.execute(update(visits).where(visits.c.number == visit.number).values(**values, needs_review=False))
    revised = read_visit(connection, visit.number)
    for each in [revised] if visit.revision else [visit, revised]:
        row = {"visit": each.number, "number": each.revision, "details": each.SerializeToString()}
        connection.execute(insert(revisions).values(**row, at=time.time()))
    publish(connection, revised)
    return revised


def _checked(connection: Connection, lines: Iterable[Line]) -> list[Line]:
    merged: dict[int, Line] = {}
    for line in lines:
        product = find_product(connection, line.name)
        if not all(0 <= count <= _MOST_OF_A_PRODUCT for count in (line.taken, line.added, line.moved)):
            raise InputError(f"{product.name}: counts must be from 0 to {_MOST_OF_A_PRODUCT}")
        if not (line.taken or line.added or line.moved):
            raise InputError(f"{product.name} has no count; say how many were taken or added, or leave it out")
        named = Line(product_id=product.id, class_name=product.class_name, name=product.name, sku=product.sku)
        total = merged.setdefault(product.id, named)
        total.taken, total.added, total.moved = (
            total.taken + line.taken,
            total.added + line.added,
            total.moved + line.moved,
        )
    return list(merged.values())


def _to_wire(connection: Connection, rows: list[Row[Any]]) -> list[pb.Visit]:
    history = read_history(connection).number
    listed = {
        row.number: pb.Visit(
            **{key: row._mapping[key] for key in _AS_STORED},
            predates_restore=row.history != history,
            device_name=row.name,
            received_at=timestamp(row.received_at),
            basket=Basket.FromString(row.basket),
        )
        for row in rows
    }
    linked = select(evidence, samples.c.id).join(samples).where(evidence.c.visit.in_(listed))
    for item in connection.execute(linked.order_by(evidence.c.sample)):
        listed[item.visit].evidence.add(camera=item.camera, after=item.after, sample=item.sample, sample_id=item.id)
    return list(listed.values())
