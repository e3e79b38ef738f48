"""The local gRPC API, for the cabinet's controller."""

import logging
import queue
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any

import grpc

from vendsight.core.channel import status_code
from vendsight.core.errors import InputError, StateError, VendsightError
from vendsight.core.wire import to_box
from vendsight.edge.agent import Agent
from vendsight.edge.client import grpc_target
from vendsight.edge.shelf.declaration import Declaration
from vendsight.edge.watch import Seen
from vendsight.protos.v1 import cabinet_pb2 as pb
from vendsight.protos.v1 import cabinet_pb2_grpc

log = logging.getLogger(__name__)

_THREADS, _MOST_WATCHERS = 16, 8  # so that watchers can never keep a door waiting
_MOST_OF_A_PRODUCT, _MAX_NAME = 10_000, 200


@contextmanager
def serving_api(agent: Agent, address: str) -> Iterator[None]:
    target = grpc_target(address)
    server = grpc.server(ThreadPoolExecutor(_THREADS), options=[("grpc.so_reuseport", 0)])
    cabinet_pb2_grpc.add_CabinetServiceServicer_to_server(_Service(agent), server)
    try:
        server.add_insecure_port(target)
    except RuntimeError:
        raise StateError(f"cannot listen on {address}; is its folder there, and the address free?") from None
    if target.startswith("unix:"):
        Path(address).expanduser().chmod(0o660)
    server.start()
    try:
        yield
    finally:
        server.stop(5 if agent.visits.open_visit else 0.2).wait()


def _answering(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def answer(self: "_Service", request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return method(self, request, context)
        except VendsightError as error:
            context.abort(status_code(error), str(error))
        except (sqlite3.Error, OSError) as error:
            context.abort(grpc.StatusCode.UNAVAILABLE, f"the cabinet's disk failed, so nothing was recorded: {error}")

    return answer


class _Service(cabinet_pb2_grpc.CabinetServiceServicer):
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._watchers = threading.Semaphore(_MOST_WATCHERS)

    @_answering
    def OpenVisit(self, request: pb.OpenVisitRequest, context: Any) -> pb.OpenVisitResponse:
        return self._agent.visits.open(request.visit_id, request.kind)

    @_answering
    def CloseVisit(self, request: pb.CloseVisitRequest, context: Any) -> pb.CloseVisitResponse:
        added = self._counts(request.added) if request.HasField("added") else None
        stock = self._counts(request.stock) if request.HasField("stock") else None
        basket = self._agent.visits.close(request.visit_id, Declaration(added, stock))
        return pb.CloseVisitResponse(basket=basket)

    @_answering
    def GetStock(self, request: pb.GetStockRequest, context: Any) -> pb.GetStockResponse:
        return self._agent.visits.stock()

    @_answering
    def GetHealth(self, request: pb.GetHealthRequest, context: Any) -> pb.GetHealthResponse:
        agent, status, visit = self._agent, self._agent.status(), self._agent.visits.open_visit
        can_see = agent.serving is not None and not any(camera.fault for camera in status.cameras)
        return pb.GetHealthResponse(
            ready=can_see and not (status.disk and agent.disk.fault()),
            connected=agent.uplink is not None and agent.uplink.link.connected,
            open_visit_id=visit.basket.visit_id if visit else "",
            status=status,
        )

    def WatchDetections(self, request: pb.WatchDetectionsRequest, context: Any) -> Iterator[pb.WatchDetectionsResponse]:
        if not self._watchers.acquire(blocking=False):
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, f"at most {_MOST_WATCHERS} clients may watch at once")
        inbox = queue.Queue[pb.WatchDetectionsResponse](32)

        def tell(seen: Seen) -> None:
            with suppress(queue.Full):
                inbox.put_nowait(_to_wire(seen))

        self._agent.watch.seen.follow(tell)
        try:
            while context.is_active():
                with suppress(queue.Empty):
                    yield inbox.get(timeout=0.5)
        finally:
            self._agent.watch.seen.unfollow(tell)
            self._watchers.release()

    def _counts(self, counts: pb.Counts) -> Mapping[str, int]:
        for name, count in counts.products.items():
            if not 0 <= count <= _MOST_OF_A_PRODUCT or not 0 < len(name) <= _MAX_NAME:
                raise InputError(
                    f"{name[:_MAX_NAME]!r}: a declaration needs a name of 1 to {_MAX_NAME} characters, "
                    f"and a count from 0 to {_MOST_OF_A_PRODUCT}"
                )
        return self._agent.catalogue.by_class_name(counts.products)


def _to_wire(seen: Seen) -> pb.WatchDetectionsResponse:
    message = pb.WatchDetectionsResponse(camera=seen.camera, frame=seen.frame.number, version=seen.serving.version)
    found, names = seen.products, seen.serving.detector.names
    for xyxy, confidence, class_id in zip(found.xyxy, found.confidence, found.class_id, strict=True):
        message.detections.add(name=names[class_id], confidence=confidence, box=to_box(xyxy))
    return message
