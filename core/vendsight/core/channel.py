"""Dialling the server."""

import random
from collections.abc import Iterator

import grpc

from vendsight.core.credentials import SERVER_NAME, Credentials
from vendsight.core.errors import LimitError, NotFoundError, StateError, TrustError, VendsightError

DEADLINE = 30.0  # seconds, for a call with a small answer
TRANSFER_DEADLINE = 3600.0
KEEPALIVE_MS = 60_000  # carrier NAT forgets a silent connection within minutes

_OPTIONS = [
    ("grpc.ssl_target_name_override", SERVER_NAME),
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.keepalive_timeout_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 250),
    ("grpc.max_reconnect_backoff_ms", 20_000),
    ("grpc.use_local_subchannel_pool", 1),
]


def is_loopback(address: str) -> bool:
    return address.startswith(("127.", "localhost:", "[::1]:"))


def open_channel(credentials: Credentials) -> grpc.Channel:
    tls = grpc.ssl_channel_credentials(
        credentials.authority.encode(), credentials.key.encode(), credentials.certificate.encode()
    )
    # `https_proxy` would otherwise capture loopback too.
    proxy = ("grpc.enable_http_proxy", int(not is_loopback(credentials.address)))
    return grpc.secure_channel(credentials.address, tls, [*_OPTIONS, proxy])


def describe_failure(error: grpc.RpcError) -> str:
    if error.code() == grpc.StatusCode.UNAVAILABLE:
        return f"cannot reach the server, or it is not the one that issued these credentials ({error.details()})"
    if error.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
        return "the server did not answer in time"
    return str(error.details())


def is_transient(error: grpc.RpcError) -> bool:
    return error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)


def backoff(first: float = 0.25, longest: float = 60.0) -> Iterator[float]:
    """Waits that double, with jitter so that a fleet does not return all at once."""
    wait = first
    while True:
        yield wait * random.uniform(0.5, 1)
        wait = min(wait * 2, longest)


def status_code(error: VendsightError) -> grpc.StatusCode:
    codes = {
        TrustError: grpc.StatusCode.PERMISSION_DENIED,
        NotFoundError: grpc.StatusCode.NOT_FOUND,
        StateError: grpc.StatusCode.FAILED_PRECONDITION,
        LimitError: grpc.StatusCode.RESOURCE_EXHAUSTED,
    }
    return codes.get(type(error), grpc.StatusCode.INVALID_ARGUMENT)
