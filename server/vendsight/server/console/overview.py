"""Is the fleet healthy, is it getting better, and what needs a person?"""

import time
from datetime import date, timedelta
from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import func, select

from vendsight.server.alerts.finding import count, find_alerts
from vendsight.server.console.pictures import current_manifest
from vendsight.server.console.review import Number
from vendsight.server.console.visitor import Anyone, OperatorOnly, go
from vendsight.server.store.devices import is_online
from vendsight.server.store.events import list_events
from vendsight.server.store.products import all_products
from vendsight.server.store.schema import QUEUED, days, devices, samples

router = APIRouter()

_DAYS = 30
_COUNTED = 10_000


@router.get("/")
def overview(visitor: Anyone) -> Response:
    home, today = visitor.home, int(time.time() // 86400)
    with home.database.read() as connection:
        columns = devices.c.connected, devices.c.revoked, devices.c.last_seen, devices.c.samples
        fleet: list[Any] = list(connection.execute(select(*columns).where(~devices.c.revoked)))
        sums = [func.sum(days.c[name]).label(name) for name in ("objects", "uncertain", "sent_bytes")]
        daily = list(
            connection.execute(
                select(days.c.day, *sums).where(days.c.day > today - _DAYS).group_by(days.c.day).order_by(days.c.day)
            )
        )
        waiting = count(connection, select(samples.c.worth).where(QUEUED), _COUNTED)
        names = {product.class_name: product.name for product in all_products(connection)}
    versions = home.versions.page("", newest_first=True, size=12).versions[::-1]
    scores = {item.candidate: item.scores for item in home.rounds.page("", newest_first=True, size=40).rounds}
    manifest = current_manifest(home)
    return visitor.page(
        "overview.html",
        alerts=find_alerts(home),
        devices=len(fleet),
        online=sum(map(is_online, fleet)),
        samples=sum(device.samples for device in fleet),
        waiting=f"{waiting:,}{'+' * (waiting == _COUNTED)}",
        current=next((item.number for item in versions if item.current), None),
        has_version=manifest is not None,
        base_scores=[(f"v{item.number}", item.metrics["map50_95"]) for item in versions if "map50_95" in item.metrics],
        field_scores=[
            (f"v{v.number}", scores[v.number].get("field_map_candidate", 0)) for v in versions if v.number in scores
        ],
        uncertain=[(_label(row.day), float(row.uncertain / row.objects)) for row in daily if row.objects],
        sent_bytes=int(sum(row.sent_bytes for row in daily)),
        weak=[names.get(name, name) for name in manifest.weak_classes] if manifest else [],
        teacher=visitor.call("GetTeacher"),
    )


@router.post("/alerts/{number}/dismiss")
def dismiss(visitor: OperatorOnly, number: Number) -> Response:
    visitor.call("DismissAlert", number=number)
    return go("/")


@router.get("/audit")
def audit(visitor: OperatorOnly, after: str = "") -> Response:
    return visitor.page("audit.html", page=list_events(visitor.home.database, after, newest_first=True))


def _label(day: int) -> str:
    return f"{date(1970, 1, 1) + timedelta(day):%d %b}"
