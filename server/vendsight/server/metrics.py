"""The server's figures for Prometheus."""

from collections import Counter
from collections.abc import Iterator

from sqlalchemy import func, select

from vendsight.core.service import Figure
from vendsight.protos.v1.device_pb2 import DeviceStatus
from vendsight.server.alerts.finding import KINDS, find_alerts
from vendsight.server.store.devices import is_online
from vendsight.server.store.home import Home
from vendsight.server.store.schema import devices, rounds, visits


def server_figures(home: Home, calls: Counter[tuple[str, str]]) -> Iterator[Figure]:
    for (method, code), number in list(calls.items()):
        yield Figure("calls_total", "gRPC calls that this replica answered.", number, {"method": method, "code": code})
    alerts = Counter(alert.kind for alert in find_alerts(home))
    for kind in KINDS:
        yield Figure("alerts", "Things that need a person.", alerts[kind], {"kind": kind})
    with home.database.read() as connection:
        fleet = list(connection.execute(select(devices)))
        # Not the newest visit's number, which leaps at a restore.
        yield Figure(
            "visits_total", "Visits that are stored.", connection.scalar(select(func.count(visits.c.number))) or 0
        )
        yield Figure("rounds_total", "All rounds so far.", connection.scalar(select(func.max(rounds.c.number))) or 0)
    yield Figure("samples_total", "Samples received.", sum(device.samples for device in fleet))
    states = Counter(
        (is_online(row), DeviceStatus.FromString(row.status or b"").version) for row in fleet if not row.revoked
    )
    for (online, version), number in states.items():
        yield Figure("devices", "Enrolled devices.", number, {"online": str(online).lower(), "version": str(version)})
