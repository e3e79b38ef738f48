"""Opening and closing visits. Every call is safe to repeat, and nothing is answered before it is on disk."""

import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from google.protobuf.timestamp_pb2 import Timestamp

from vendsight.core.errors import InputError, NotFoundError, StateError
from vendsight.edge.baskets.archive import Archive
from vendsight.edge.baskets.basket import compare
from vendsight.edge.baskets.evidence import cut_evidence
from vendsight.edge.baskets.ledger import Ledger
from vendsight.edge.baskets.shelves import Shelves
from vendsight.protos.v1 import basket_pb2 as pb
from vendsight.protos.v1.cabinet_pb2 import OpenVisitResponse
from vendsight.protos.v1.device_pb2 import UploadVisitRequest

log = logging.getLogger(__name__)

_MAX_ID = 100
_MOST_MARKS = 50


class Door:
    """Held while a visit is being opened or closed, and by whoever must not act while one is open."""

    def __init__(self, ledger: Ledger) -> None:
        self.lock = threading.RLock()
        self.visit = ledger.open_visit()

    @contextmanager
    def closed(self) -> Iterator[bool]:
        """Whether it is closed; if so it stays closed for the block."""
        with self.lock:
            yield self.visit is None


class Visits:
    def __init__(
        self, ledger: Ledger, door: Door, shelves: Shelves, archive: Archive, next_family: Callable[[], int]
    ) -> None:
        self._ledger, self._door, self._shelves, self._archive = ledger, door, shelves, archive
        self._next_family = next_family
        self._opened_at = time.monotonic()
        self.on_close: Callable[[], None] = lambda: None

    def open(self, visit_id: str, kind: pb.VisitKind.ValueType) -> OpenVisitResponse:
        kind = kind or pb.VISIT_KIND_SALE
        if not 0 < len(visit_id) <= _MAX_ID or kind not in pb.VisitKind.values():
            raise InputError(
                f"a visit needs an id of 1 to {_MAX_ID} characters, and is a sale, a restock or a service call"
            )
        with self._door.lock:
            if known := self._ledger.find(visit_id):
                if known[0].basket.kind != kind:
                    raise StateError(f"the id {visit_id!r} belongs to a visit of another kind")
                return OpenVisitResponse(marks=known[0].basket.marks, closed=not known[1])
            if self._door.visit:
                raise StateError(f"the visit {self._door.visit.basket.visit_id!r} is still open; close it first")
            sight = self._shelves.before_visit()
            basket = pb.Basket(visit_id=visit_id, kind=kind, opened_at=_now(), version=sight.version, marks=sight.marks)
            visit = UploadVisitRequest(id=uuid.uuid4().hex, basket=basket)
            self._ledger.begin(visit, sight.views)
            self._door.visit, self._opened_at = visit, time.monotonic()
        self._archive.keep(visit_id, "before", sight.frames)
        return OpenVisitResponse(marks=basket.marks)

    def close(self, visit_id: str, interruption: str = "") -> pb.Basket:
        with self._door.lock:
            if not (known := self._ledger.find(visit_id)):
                raise NotFoundError(f"no visit {visit_id[:_MAX_ID]!r} was opened")
            visit, is_open = known
            if not is_open:
                return visit.basket
            basket, before, sight = visit.basket, self._ledger.views(), self._shelves.now()
            difference = compare(before, sight.views, basket.kind, self._shelves.catalogue())
            marks = [*basket.marks, *sight.marks]
            for camera in (before.keys() ^ sight.views.keys()) - {mark.camera for mark in marks}:
                difference.mark(pb.DOUBT_CAMERA_MISSING, camera, "the cameras were set up anew during the visit")
            if sight.version != basket.version or interruption:
                difference.mark(pb.DOUBT_INTERRUPTED, "", interruption or "the agent restarted on another version")
            basket.marks.extend(
                [mark for mark in (*sight.marks, *difference.marks) if mark not in basket.marks][:_MOST_MARKS]
            )
            basket.lines.extend(difference.lines)
            basket.closed_at.CopyFrom(_now())
            basket.charge = basket.kind == pb.VISIT_KIND_SALE and not basket.marks
            if basket.marks:
                visit.evidence.extend(
                    cut_evidence(difference.changes, [before, sight.views], sight.version, self._next_family)
                )
            self._ledger.end(visit)
            self._door.visit = None
        self._archive.keep(visit_id, "after", sight.frames)
        self.on_close()
        return basket

    def close_if_abandoned(self, seconds: float) -> None:
        if (visit := self._door.visit) and time.monotonic() - self._opened_at > seconds:
            log.warning("The visit %s was never closed; closing it for review.", visit.basket.visit_id)
            self.close(visit.basket.visit_id, "the controller never closed the visit")


def _now() -> Timestamp:
    return Timestamp(seconds=int(time.time()))
