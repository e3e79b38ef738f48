"""A controller's side of the local API. It needs only grpcio and protobuf."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

import grpc

from vendsight.core.errors import InputError
from vendsight.protos.v1 import cabinet_pb2 as pb
from vendsight.protos.v1.basket_pb2 import Basket, VisitKind
from vendsight.protos.v1.cabinet_pb2_grpc import CabinetServiceStub

_MAX_SOCKET_PATH = 107


def grpc_target(address: str) -> str:
    """The API has no sign-in, so it never leaves the box."""
    if re.fullmatch(r"[^/]*:\d+", address):
        if not re.fullmatch(r"(127(\.\d+){3}|localhost|\[::1\]):\d+", address):
            raise InputError(f"the local API listens on a socket's path or on loopback, not on {address}")
        return address
    if len(bytes(path := Path(address).expanduser().absolute())) > _MAX_SOCKET_PATH:
        raise InputError(f"{path} is too long for a socket; set `api` to a shorter path")
    return f"unix:{path}"


class Cabinet:
    """Calls wait up to `timeout` for an agent that is restarting, and any of them may be repeated."""

    def __init__(self, address: str | Path, timeout: float = 30) -> None:
        options = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.max_reconnect_backoff_ms", 250),
            ("grpc.default_authority", "localhost"),
        ]
        self._channel = grpc.insecure_channel(grpc_target(str(address)), options)
        self._stub, self._timeout = CabinetServiceStub(self._channel), timeout

    def __enter__(self) -> "Cabinet":
        return self

    def __exit__(self, *_: object) -> None:
        self._channel.close()

    def answers(self, seconds: float) -> bool:
        try:
            return self._stub.GetHealth(pb.GetHealthRequest(), seconds, wait_for_ready=True) is not None
        except grpc.RpcError:
            return False

    def open(self, visit_id: str, kind: Literal["sale", "restock", "service"] = "sale") -> pb.OpenVisitResponse:
        request = pb.OpenVisitRequest(visit_id=visit_id, kind=VisitKind.Value(f"VISIT_KIND_{kind.upper()}"))
        return self._stub.OpenVisit(request, self._timeout, wait_for_ready=True)

    def close(
        self, visit_id: str, added: Mapping[str, int] | None = None, stock: Mapping[str, int] | None = None
    ) -> Basket:
        """A restock may declare what went in, or all that the cabinet now holds, by SKU or name."""
        declared = {key: pb.Counts(products=n) for key, n in (("added", added), ("stock", stock)) if n is not None}
        request = pb.CloseVisitRequest(visit_id=visit_id, **declared)
        return self._stub.CloseVisit(request, self._timeout, wait_for_ready=True).basket

    def stock(self) -> pb.GetStockResponse:
        return self._stub.GetStock(pb.GetStockRequest(), self._timeout, wait_for_ready=True)

    def health(self) -> pb.GetHealthResponse:
        return self._stub.GetHealth(pb.GetHealthRequest(), self._timeout, wait_for_ready=True)

    def watch(self) -> Iterator[pb.WatchDetectionsResponse]:
        return self._stub.WatchDetections(pb.WatchDetectionsRequest())
