"""Visits, their corrections, and the feed of final baskets."""

import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Row, exists, insert, select, update

from vendsight.core.errors import InputError, NotFoundError
from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.protos.v1.basket_pb2 import VISIT_KIND_SALE, VISIT_KIND_UNATTENDED, Basket, Line, VisitKind
from vendsight.protos.v1.device_pb2 import UploadVisitRequest
from vendsight.server.store.database import Database, read_page
from vendsight.server.store.devices import find_device
from vendsight.server.store.events import record
from vendsight.server.store.labels import review
from vendsight.server.store.products import find_product
from vendsight.server.store.sample_rules import check_id, check_sample
from vendsight.server.store.samples import insert_samples
from vendsight.server.store.schema import devices, evidence, feed, samples, visits
from vendsight.server.store.times import timestamp

_MAX_BASKET_BYTES, _MOST_EVIDENCE, _MOST_OF_A_PRODUCT = 256 << 10, 64, 10_000
_LISTING = select(visits, devices.c.name).join(devices)
_PAGE = 200


class Visits:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, device_id: str, upload: UploadVisitRequest) -> None:
        """A bad crop is dropped, never the basket with it."""
        basket, crops = upload.basket, {}
        check_id(upload.id)
        if basket.ByteSize() > _MAX_BASKET_BYTES or not basket.kind or basket.kind not in VisitKind.values():
            raise InputError(f"a basket needs a kind, and holds at most {_MAX_BASKET_BYTES} bytes")
        for moment in (basket.opened_at, basket.closed_at):
            moment.seconds, moment.nanos = min(max(moment.seconds, 0), 2**37), 0
        basket.charge = basket.kind == VISIT_KIND_SALE and not basket.marks
        for item in upload.evidence[:_MOST_EVIDENCE]:
            with suppress(InputError):
                check_sample(item.sample)
                crops[item.sample.id] = item
        is_attended = basket.kind != VISIT_KIND_UNATTENDED
        with self._database.write() as connection:
            if connection.scalar(select(visits.c.number).filter_by(device_id=device_id, id=upload.id)):
                return
            row = {"device_id": device_id, "id": upload.id, "basket": basket.SerializeToString(), "revision": 0}
            adding = insert(visits).values(
                **row, received_at=time.time(), needs_review=is_attended and bool(basket.marks)
            )
            number = connection.execute(adding.returning(visits.c.number)).scalar_one()
            insert_samples(connection, device_id, [item.sample for item in crops.values()])
            # A question about an object that arrived may have come first, by itself.
            unlinked = ~exists().where(evidence.c.sample == samples.c.number)
            stored = select(samples.c.id, samples.c.number).where(samples.c.id.in_(crops), unlinked)
            for key, sample in connection.execute(stored.where(samples.c.device_id == device_id)).all():
                link = {"camera": crops[key].camera[:100].replace("\0", ""), "after": crops[key].after}
                connection.execute(insert(evidence).values(visit=number, sample=sample, **link))
            if is_attended and not basket.marks:
                _publish(connection, number)

    def correct(self, request: pb.CorrectVisitRequest, author: str) -> pb.Visit:
        with self._database.write() as connection:
            visit = read_visit(connection, request.number)
            if visit.basket.kind == VISIT_KIND_UNATTENDED:
                raise InputError("a change with no visit open is only a record; there is nothing to settle")
            if request.confirm and request.lines:
                raise InputError("either confirm the lines, or give new ones")
            if strays := request.labels.keys() - {item.sample for item in visit.evidence}:
                raise InputError(f"sample {min(strays)} is not evidence of this visit")
            basket = visit.basket
            if not request.confirm:
                basket.ClearField("lines")
                basket.lines.extend(_checked(connection, request.lines))
            basket.charge = basket.kind == VISIT_KIND_SALE
            review(connection, request.labels, author)
            values = {"basket": basket.SerializeToString(), "revision": visit.revision + 1, "corrected_by": author}
            connection.execute(
                update(visits).where(visits.c.number == visit.number).values(**values, needs_review=False)
            )
            record(connection, author, "confirmed" if request.confirm else "corrected", f"visit {visit.number}")
            return _publish(connection, visit.number)

    def get(self, number: int) -> pb.Visit:
        with self._database.read() as connection:
            return read_visit(connection, number)

    def page(
        self, request: pb.ListVisitsRequest, newest_first: bool = False, size: int = _PAGE
    ) -> pb.ListVisitsResponse:
        with self._database.read() as connection:
            query = _LISTING.where(visits.c.needs_review) if request.needs_review else _LISTING
            if request.device:
                query = query.where(visits.c.device_id == find_device(connection, request.device).id)
            rows, next_token = read_page(connection, query, visits.c.number, request.page_token, newest_first, size)
            return pb.ListVisitsResponse(visits=_to_wire(connection, rows), next_page_token=next_token)

    def feed(self, after: int) -> list[pb.FollowBasketsResponse]:
        """Positions are given under the write lock, so none can appear behind one that has been read."""
        with self._database.read() as connection:
            rows = connection.execute(
                select(feed).where(feed.c.position > after).order_by(feed.c.position).limit(_PAGE)
            )
            return [
                pb.FollowBasketsResponse(position=row.position, visit=pb.Visit.FromString(row.details)) for row in rows
            ]


def read_visit(connection: Connection, number: int) -> pb.Visit:
    if not (found := _to_wire(connection, list(connection.execute(_LISTING.where(visits.c.number == number))))):
        raise NotFoundError(f"there is no visit {number}")
    return found[0]


def _publish(connection: Connection, number: int) -> pb.Visit:
    visit = read_visit(connection, number)
    connection.execute(insert(feed).values(visit=number, details=visit.SerializeToString()))
    return visit


def _checked(connection: Connection, lines: Iterable[Line]) -> list[Line]:
    merged: dict[int, Line] = {}
    for line in lines:
        product = find_product(connection, line.name)
        if not all(0 <= count <= _MOST_OF_A_PRODUCT for count in (line.taken, line.added, line.moved)):
            raise InputError(f"{product.name}: counts must be from 0 to {_MOST_OF_A_PRODUCT}")
        named = Line(product_id=product.id, class_name=product.class_name, name=product.name, sku=product.sku)
        total = merged.setdefault(product.id, named)
        total.taken, total.added, total.moved = (
            total.taken + line.taken,
            total.added + line.added,
            total.moved + line.moved,
        )
    return [line for line in merged.values() if line.taken or line.added or line.moved]


def _to_wire(connection: Connection, rows: list[Row[Any]]) -> list[pb.Visit]:
    listed = {
        row.number: pb.Visit(
            **{key: row._mapping[key] for key in ("number", "device_id", "needs_review", "revision", "corrected_by")},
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
