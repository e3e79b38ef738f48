"""The local gRPC API, for the cabinet's controller."""

import logging
import queue
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import wraps
from pathlib import Path
from typing import Any

import grpc

from vendsight.core.channel import status_code
from vendsight.core.detections import Detections
from vendsight.core.errors import StateError, VendsightError
from vendsight.core.wire import to_box
from vendsight.edge.agent import Agent
from vendsight.edge.baskets.basket import count_stock
from vendsight.edge.cameras.camera import Camera
from vendsight.edge.cameras.sources import Frame
from vendsight.edge.client import grpc_target
from vendsight.edge.fleet.updater import Serving
from vendsight.protos.v1 import cabinet_pb2 as pb
from vendsight.protos.v1 import cabinet_pb2_grpc

log = logging.getLogger(__name__)

_THREADS, _MOST_WATCHERS = 16, 8  # so that watchers can never keep a door waiting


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
        server.stop(5 if agent.door.visit else 0.2).wait()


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
        self._watchers: list[queue.Queue[pb.WatchDetectionsResponse]] = []
        agent.watch.listeners.append(self._tell_watchers)

    @_answering
    def OpenVisit(self, request: pb.OpenVisitRequest, context: Any) -> pb.OpenVisitResponse:
        return self._agent.visits.open(request.visit_id, request.kind)

    @_answering
    def CloseVisit(self, request: pb.CloseVisitRequest, context: Any) -> pb.CloseVisitResponse:
        return pb.CloseVisitResponse(basket=self._agent.visits.close(request.visit_id))

    @_answering
    def GetStock(self, request: pb.GetStockRequest, context: Any) -> pb.GetStockResponse:
        sight = self._agent.shelves.now()
        return pb.GetStockResponse(lines=count_stock(sight.views.values(), self._agent.catalogue), marks=sight.marks)

    @_answering
    def GetHealth(self, request: pb.GetHealthRequest, context: Any) -> pb.GetHealthResponse:
        agent, status, visit = self._agent, self._agent.status(), self._agent.door.visit
        return pb.GetHealthResponse(
            ready=agent.serving is not None and not any(camera.fault for camera in status.cameras),
            connected=agent.uplink is not None and agent.uplink.link.connected,
            open_visit_id=visit.basket.visit_id if visit else "",
            status=status,
        )

    def WatchDetections(self, request: pb.WatchDetectionsRequest, context: Any) -> Iterator[pb.WatchDetectionsResponse]:
        if len(self._watchers) >= _MOST_WATCHERS:
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, f"at most {_MOST_WATCHERS} clients may watch at once")
        self._watchers.append(inbox := queue.Queue[pb.WatchDetectionsResponse](32))
        try:
            while context.is_active():
                with suppress(queue.Empty):
                    yield inbox.get(timeout=0.5)
        finally:
            self._watchers.remove(inbox)

    def _tell_watchers(self, camera: Camera, frame: Frame, serving: Serving, found: Detections) -> None:
        if not self._watchers:
            return
        message = pb.WatchDetectionsResponse(camera=camera.name, frame=frame.number, version=serving.version)
        for xyxy, confidence, class_id in zip(found.xyxy, found.confidence, found.class_id, strict=True):
            message.detections.add(name=serving.detector.names[class_id], confidence=confidence, box=to_box(xyxy))
        for inbox in list(self._watchers):
            with suppress(queue.Full):
                inbox.put_nowait(message)
