"""Opening and closing visits. Every call is safe to repeat, and nothing is answered before it is on disk."""

import logging
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from google.protobuf.timestamp_pb2 import Timestamp

from vendsight.core.errors import InputError, NotFoundError, StateError
from vendsight.edge.cameras.sight import Sight, look_now
from vendsight.edge.config import EdgeSettings
from vendsight.edge.current import Current
from vendsight.edge.shelf.declaration import NOTHING_DECLARED, Declaration, Disagreement, declared
from vendsight.edge.shelf.keeper import Keeper, Update
from vendsight.edge.signal import Signal
from vendsight.edge.visits.archive import Archive
from vendsight.edge.visits.basket import count_stock, judge, lines_of, marks_of
from vendsight.edge.visits.door_timer import DoorTimer
from vendsight.edge.visits.evidence import MOST_SHOWN, add_evidence
from vendsight.edge.visits.ledger import Ledger, is_closed
from vendsight.protos.v1 import basket_pb2 as pb
from vendsight.protos.v1.cabinet_pb2 import GetStockResponse, OpenVisitResponse
from vendsight.protos.v1.device_pb2 import UploadVisitRequest

log = logging.getLogger(__name__)

_MAX_ID = 100
_MOST_MARKS, _MOST_DISAGREEMENTS = 50, 500


class Visits:
    def __init__(
        self,
        settings: EdgeSettings,
        current: Current,
        keeper: Keeper,
        ledger: Ledger,
        archive: Archive,
        next_family: Callable[[], int],
    ) -> None:
        self._settings, self._current, self._keeper = settings, current, keeper
        self._ledger, self._archive, self._next_family = ledger, archive, next_family
        self._door = threading.RLock()  # held while a visit is being opened or closed
        self._timer = DoorTimer(settings.home, 60 * settings.visits.abandon_minutes)
        self.open_visit = ledger.left_open
        if self.open_visit:
            self._timer.resume(self.open_visit.id)
        self.recorded = Signal[pb.Basket]()
        keeper.unattended.follow(self._record_unattended)
        keeper.renamed.follow(lambda _: ledger.remember(keeper.shelves))

    @contextmanager
    def door_closed(self) -> Iterator[bool]:
        """Whether it is closed; if so it stays closed for the block."""
        with self._door:
            yield self.open_visit is None

    def open(self, visit_id: str, kind: pb.VisitKind.ValueType) -> OpenVisitResponse:
        kind = kind or pb.VISIT_KIND_SALE
        if not 0 < len(visit_id) <= _MAX_ID or kind not in (
            pb.VISIT_KIND_SALE,
            pb.VISIT_KIND_RESTOCK,
            pb.VISIT_KIND_SERVICE,
        ):
            raise InputError(
                f"a visit needs an id of 1 to {_MAX_ID} characters, and is a sale, a restock or a service call"
            )
        with self._door:
            if known := self._ledger.find(visit_id):
                if known.basket.kind != kind:
                    raise StateError(f"the id {visit_id!r} belongs to a visit of another kind")
                return OpenVisitResponse(marks=known.basket.marks, closed=is_closed(known))
            if self.open_visit:
                raise StateError(f"the visit {self.open_visit.basket.visit_id!r} is still open; close it first")
            version = self._current.required().version
            moving = {camera.name for camera in self._keeper.cameras if not camera.settled and camera.frames}
            at_risk = {
                item.id for name, shelf in self._keeper.shelves.items() if name in moving for item in shelf.items
            }
            sight = self._look()
            if self._archive.has_seen_closed(visit_id):
                detail = "a visit had this id before, and its record is lost"
                sight.marks.append(pb.Mark(doubt=pb.DOUBT_INTERRUPTED, detail=detail))
            with self._keeper.lock:
                self._keeper.follow(sight.scenes)
                if at_risk - {item.id for item in self._keeper.items}:
                    sight.marks.append(
                        pb.Mark(doubt=pb.DOUBT_MOVEMENT, detail="products were leaving as the visit was opened")
                    )
                basket = pb.Basket(visit_id=visit_id, kind=kind, opened_at=_now(), version=version, marks=sight.marks)
                visit = UploadVisitRequest(id=uuid.uuid4().hex, basket=basket)
                self._ledger.record(visit, self._keeper.shelves)
                self._timer.start(visit.id)
                self.open_visit, self._keeper.held = visit, True
        self._archive.keep(visit_id, "before", sight.frames)
        return OpenVisitResponse(marks=basket.marks)

    def close(self, visit_id: str, declaration: Declaration = NOTHING_DECLARED) -> pb.Basket:
        with self._door:
            if not (visit := self._ledger.find(visit_id)):
                raise NotFoundError(f"no visit {visit_id[:_MAX_ID]!r} was opened")
            if is_closed(visit):
                return visit.basket
            if declaration != NOTHING_DECLARED and visit.basket.kind == pb.VISIT_KIND_SALE:
                raise InputError("only a restock or a service call declares what went in; close the sale without that")
            interruption = self._timer.stop()
            self._current.required()
            sight = self._look()
            with self._keeper.lock:
                update = self._keeper.preview(sight.scenes)
                products = {*update.serving.detector.names, *self._current.catalogue.by_class}
                step, disagreements = declared(update.step, declaration, products)
                update = replace(update, step=step)
                self._fill(visit, update, _marks_of_visit(visit.basket, update, sight, interruption), disagreements)
                self._ledger.record(visit, step.after)
                self._keeper.accept(update)
                self.open_visit, self._keeper.held = None, False
        self._archive.keep(visit_id, "after", sight.frames)
        self.recorded.send(visit.basket)
        return visit.basket

    def close_if_abandoned(self) -> None:
        if (visit := self.open_visit) and self._timer.is_overdue:
            log.warning("The visit %s was never closed; closing it for review.", visit.basket.visit_id)
            self.close(visit.basket.visit_id)

    def stock(self) -> GetStockResponse:
        """What is on the shelves now, even in a visit."""
        self._current.required()
        sight = self._look()
        with self._keeper.lock:
            items = [item for shelf in self._keeper.preview(sight.scenes).step.after.values() for item in shelf.items]
        doubtful = sum(not item.name.sure and item.name.source != "reviewed" for item in items)
        return GetStockResponse(lines=count_stock(items, self._current.catalogue), marks=sight.marks, doubtful=doubtful)

    def _look(self) -> Sight:
        return look_now(self._keeper.cameras, self._settings.visits.settle_seconds)

    def _fill(
        self, visit: UploadVisitRequest, update: Update, marks: Iterable[pb.Mark], disagreements: Sequence[Disagreement]
    ) -> None:
        basket, step, catalogue = visit.basket, update.step, self._current.catalogue
        findings = judge(step, basket.kind, catalogue, update.serving.detector.manifest.certainty)
        for mark in (*marks, *marks_of(step, findings, disagreements)):
            if mark not in basket.marks and len(basket.marks) < _MOST_MARKS:
                basket.marks.append(mark)
        for each in disagreements[:_MOST_DISAGREEMENTS]:
            basket.disagreements.add(name=catalogue[each.name].name, declared=each.declared, seen=each.seen)
        basket.lines.extend(lines_of(step, findings, catalogue))
        basket.closed_at.CopyFrom(_now())
        basket.charge = basket.kind == pb.VISIT_KIND_SALE and not basket.marks
        if basket.marks:
            sends_crops = basket.kind != pb.VISIT_KIND_UNATTENDED and self._settings.budget(self._current.policy) > 0
            add_evidence(visit, step, findings, self._next_family, MOST_SHOWN if sends_crops else 0)

    def _record_unattended(self, update: Update) -> None:
        step = update.step
        if not step.moved_cameras and all(change.kind == "moved" for change in step.changes):
            return
        key, version = uuid.uuid4().hex, update.serving.version
        basket = pb.Basket(
            visit_id=f"unattended-{key}", kind=pb.VISIT_KIND_UNATTENDED, opened_at=_now(), version=version
        )
        self._fill(visit := UploadVisitRequest(id=key, basket=basket), update, (), ())
        try:
            self._ledger.record(visit, step.after)
        except (sqlite3.Error, OSError) as error:
            log.error("Could not record a change of the shelves: %s", error)
            return
        self.recorded.send(visit.basket)


def _marks_of_visit(basket: pb.Basket, update: Update, sight: Sight, interruption: str) -> Iterator[pb.Mark]:
    """What is wrong with the visit itself, whatever the shelves show."""
    yield from sight.marks
    explained = {mark.camera for mark in (*basket.marks, *sight.marks)}
    for camera in sorted((update.step.before.keys() ^ sight.scenes.keys()) - explained):
        yield pb.Mark(
            doubt=pb.DOUBT_CAMERA_MISSING, camera=camera, detail="the cameras were set up anew during the visit"
        )
    if update.serving.version != basket.version or interruption:
        yield pb.Mark(doubt=pb.DOUBT_INTERRUPTED, detail=interruption or "the agent restarted on another version")


def _now() -> Timestamp:
    return Timestamp(seconds=int(time.time()))
