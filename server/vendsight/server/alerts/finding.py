"""What needs a person now. Money comes first."""

import time
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Select, func, select, true

from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.server.alerts.cabinets import alerts_of
from vendsight.server.config import RolloutSettings
from vendsight.server.rollout.rollouts import last_changed
from vendsight.server.store.facts import read_fact
from vendsight.server.store.home import Home
from vendsight.server.store.schema import (
    QUEUED,
    devices,
    groups,
    incidents,
    products,
    rounds,
    samples,
    versions,
    visits,
)

_INCIDENTS = {
    "lost_visits": "Visits that {subject} can no longer deliver: {total}. Its controller may have their baskets.",
    "lost_samples": "Samples of {subject} that were lost: {total}.",
    "ledger": "{subject} lost its whole record of visits. Any since it was last online are lost, uncounted.",
    "copied": "{subject}'s disk was copied to another box, or put back to an earlier state. Enrol each box anew.",
    "restore": "The server was restored. Cabinets send their visits again. Repeat what you did after the backup.",
}
_OF_CABINETS = "unsent", "offline", "camera", "fallback", "release", "disk", "damage", "clock"
KINDS = (
    *_INCIDENTS,
    "sku",
    "visits",
    "rollback",
    "approval",
    "stalled",
    "pin",
    "round",
    "teacher",
    "backlog",
    *_OF_CABINETS,
)
_ROUND_WAIT_SECONDS = 3600
_ROLLBACK_SHOWN_SECONDS = 3 * 86400
_MOST_NAMED = 10


def find_alerts(home: Home) -> list[pb.Alert]:
    settings = home.settings
    with home.database.read() as connection:
        found = [
            *_of_money(connection),
            *_of_rollouts(connection, settings.rollout),
            *_of_pins(connection),
            *_of_learning(connection, settings.review_backlog),
        ]
        for device in connection.execute(select(devices).where(~devices.c.revoked).order_by(devices.c.name)):
            found += alerts_of(device, 60 * settings.offline_minutes)
    return found


def count(connection: Connection, query: Select[Any], most: int) -> int:
    return connection.execute(select(func.count()).select_from(query.limit(most).subquery())).scalar_one()


def _alert(kind: str, subject: str, text: str, count: int = 0, number: int = 0) -> pb.Alert:
    return pb.Alert(kind=kind, subject=subject, text=text, count=count, number=number)


def _of_money(connection: Connection) -> Iterator[pb.Alert]:
    for row in connection.execute(select(incidents).order_by(incidents.c.number)):
        yield _alert(row.kind, row.subject, _INCIDENTS[row.kind].format(**row._mapping), row.total, row.number)
    lacking = select(products.c.name).where(products.c.sold_without_sku, products.c.sku.is_(None))
    if names := list(connection.scalars(lacking.order_by(products.c.name))):
        more = f", and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        yield _alert("sku", "products", f"Sold with no SKU: {', '.join(names[:_MOST_NAMED])}{more}.", len(names))
    if marked := count(connection, select(visits.c.number).where(visits.c.needs_review), 100_000):
        yield _alert("visits", "visits", f"Marked baskets that wait for a person: {marked}.", marked)


def _of_rollouts(connection: Connection, rules: RolloutSettings) -> Iterator[pb.Alert]:
    if (rollout := last_changed(connection)) is None:
        return
    subject, seconds = f"version {rollout.version}", time.time() - rollout.stage_started_at
    if rollout.state == pb.ROLLOUT_STATE_AWAITING_APPROVAL:
        yield _alert("approval", subject, f"Version {rollout.version} waits for approval.")
    if rollout.state == pb.ROLLOUT_STATE_ROLLED_BACK and seconds < _ROLLBACK_SHOWN_SECONDS:
        yield _alert("rollback", subject, f"Version {rollout.version} was rolled back. {rollout.reason}")
    if rollout.state == pb.ROLLOUT_STATE_RUNNING and seconds > rules.soak_seconds + 2 * rules.patience_seconds:
        yield _alert(
            "stalled", subject, f"Version {rollout.version} waits for cabinets that can try it on their scenes."
        )


def _of_pins(connection: Connection) -> Iterator[pb.Alert]:
    for table, prefix, in_use in ((devices, "", ~devices.c.revoked), (groups, "group ", true())):
        pinned = select(table.c.name, versions.c.number).join(versions, versions.c.number == table.c.pinned_version)
        for name, number in connection.execute(pinned.where(versions.c.withdrawn.is_not(None), in_use)):
            yield _alert(
                "pin", prefix + name, f"A pin holds {prefix}{name} on version {number}, which was rolled back."
            )


def _of_learning(connection: Connection, backlog: int) -> Iterator[pb.Alert]:
    if last := connection.execute(select(rounds).order_by(rounds.c.number.desc()).limit(1)).first():
        if last.state == pb.ROUND_STATE_FAILED:
            yield _alert("round", f"round {last.number}", f"Round {last.number} failed. {last.reason}")
        elif last.is_open and time.time() - (last.lease_ends_at or last.opened_at) > _ROUND_WAIT_SECONDS:
            yield _alert("round", f"round {last.number}", f"No trainer has taken round {last.number}.")
    if error := read_fact(connection, "teacher").get("error"):
        yield _alert("teacher", "teacher", f"The teacher cannot work: {error}")
    if count(connection, select(samples.c.worth).where(QUEUED, samples.c.worth >= 0.3), backlog) >= backlog:
        yield _alert("backlog", "review", f"Over {backlog} valuable samples wait for review.")
