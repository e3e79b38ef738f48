"""What a long-running process owes its supervisor: signs of life for systemd, and figures for Prometheus."""

import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from vendsight.core.errors import InputError


class Figure(NamedTuple):
    """One sample of a metric. A name that ends in `_total` is a counter."""

    name: str
    help: str
    value: float
    labels: dict[str, str] | None = None


def tell_systemd(message: str) -> None:
    if path := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as line:
            line.sendto(message.encode(), "\0" + path[1:] if path.startswith("@") else path)


@contextmanager
def serving_metrics(address: str | None, read: Callable[[], Iterable[Figure]]) -> Iterator[None]:
    """Figures are read when Prometheus asks, so keeping them costs nothing."""
    if not address:
        yield
        return
    import prometheus_client
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

    class Collector:
        def collect(self) -> Iterable[Any]:
            families: dict[str, Any] = {}
            for name, text, value, labels in read():
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                family = families.setdefault(name, kind(f"vendsight_{name}", text, labels=list(labels or {})))
                family.add_metric(list((labels or {}).values()), value)
            return families.values()

    registry = prometheus_client.CollectorRegistry()
    prometheus_client.ProcessCollector(registry=registry)
    registry.register(Collector())
    host, _, port = address.rpartition(":")
    if not host or not port.isdecimal():
        raise InputError(f"expected the address for metrics as HOST:PORT, got {address!r}")
    server, thread = prometheus_client.start_http_server(int(port), host.strip("[]"), registry)
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
        thread.join()
