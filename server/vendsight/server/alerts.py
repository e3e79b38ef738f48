"""What needs a person now, and telling a webhook when that changes."""

import json
import logging
import time
import urllib.request
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Row, Select, func, select

from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.protos.v1.basket_pb2 import Doubt
from vendsight.protos.v1.device_pb2 import DeviceStatus
from vendsight.server.store.facts import read_fact, write_fact
from vendsight.server.store.home import Home
from vendsight.server.store.schema import QUEUED, devices, rollouts, rounds, samples, visits

log = logging.getLogger(__name__)

KINDS = ("offline", "camera", "fallback", "release", "rollback", "round", "teacher", "backlog", "approval", "visits")
_ROUND_WAIT_SECONDS = 3600
_ROLLBACK_SHOWN_SECONDS = 3 * 86400


def find_alerts(home: Home) -> list[pb.Alert]:
    with home.database.read() as connection:
        found = list(_of_the_centre(connection, home.settings.review_backlog))
        for device in connection.execute(select(devices).where(~devices.c.revoked).order_by(devices.c.name)):
            found += [
                (kind, device.name, text) for kind, text in _of_a_device(device, 60 * home.settings.offline_minutes)
            ]
    return [pb.Alert(kind=kind, subject=subject, text=text) for kind, subject, text in found]


def count(connection: Connection, query: Select[Any], most: int) -> int:
    return connection.execute(select(func.count()).select_from(query.limit(most).subquery())).scalar_one()


def _of_a_device(device: Row[Any], offline_seconds: float) -> Iterator[tuple[str, str]]:
    if time.time() - (device.last_seen or device.enrolled_at) > offline_seconds:
        yield "offline", f"{device.name} is offline."
        return
    status = DeviceStatus.FromString(device.status or b"")
    if dead := [f"{camera.name} {fault_name(camera.fault)}" for camera in status.cameras if camera.fault]:
        yield "camera", f"{device.name} has a camera that does not work: {', '.join(dead)}."
    if status.fallback:
        yield "fallback", f"{device.name} fell back to {status.backend}: {status.fallback}"
    if status.error:
        yield "release", f"{device.name} is not on its release: {status.error}"


def fault_name(doubt: Any) -> str:
    known = doubt in Doubt.values()
    return (
        Doubt.Name(doubt).removeprefix("DOUBT_").removeprefix("CAMERA_").lower().replace("_", " ")
        if known
        else "faulty"
    )


def _of_the_centre(connection: Connection, backlog: int) -> Iterator[tuple[str, str, str]]:
    if rollout := connection.execute(select(rollouts).order_by(rollouts.c.number.desc()).limit(1)).first():
        subject = f"version {rollout.version}"
        if rollout.state == pb.ROLLOUT_STATE_AWAITING_APPROVAL:
            yield "approval", subject, f"Version {rollout.version} waits for approval."
        if (
            rollout.state == pb.ROLLOUT_STATE_ROLLED_BACK
            and time.time() - rollout.stage_started_at < _ROLLBACK_SHOWN_SECONDS
        ):
            yield "rollback", subject, f"Version {rollout.version} was rolled back. {rollout.reason}"
    if last := connection.execute(select(rounds).order_by(rounds.c.number.desc()).limit(1)).first():
        if last.state == pb.ROUND_STATE_FAILED:
            yield "round", f"round {last.number}", f"Round {last.number} failed. {last.reason}"
        elif last.is_open and time.time() - (last.lease_ends_at or last.opened_at) > _ROUND_WAIT_SECONDS:
            yield "round", f"round {last.number}", f"No trainer has taken round {last.number}."
    if error := read_fact(connection, "teacher").get("error"):
        yield "teacher", "teacher", f"The teacher cannot work: {error}"
    if count(connection, select(samples.c.worth).where(QUEUED, samples.c.worth >= 0.3), backlog) >= backlog:
        yield "backlog", "review", f"Over {backlog} valuable samples wait for review."
    if marked := count(connection, select(visits.c.number).where(visits.c.needs_review), 100_000):
        yield "visits", "visits", f"Marked baskets that wait for a person: {marked}."


def notify(home: Home) -> None:
    """Post what has begun or ended since the last post. One replica claims the news, and puts it back on failure."""
    if not home.settings.webhook:
        return
    now = {
        f"{alert.kind} {alert.subject}": {"kind": alert.kind, "subject": alert.subject, "text": alert.text}
        for alert in find_alerts(home)
    }
    with home.database.write() as connection:
        if (told := read_fact(connection, "alerts")).keys() == now.keys():
            return
        write_fact(connection, "alerts", now)
    firing, resolved = [now[key] for key in now if key not in told], [told[key] for key in told if key not in now]
    lines = [item["text"] for item in firing] + [f"Resolved: {item['text']}" for item in resolved]
    # Chat services show `text`, and would take angle brackets in a device's name for a link or a mention.
    text = "\n".join(lines[:30]).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = json.dumps({"text": text, "firing": firing, "resolved": resolved}).encode()
    request = urllib.request.Request(
        home.settings.webhook.get_secret_value(), body, {"Content-Type": "application/json"}
    )
    try:
        urllib.request.urlopen(request, timeout=10).close()
    except OSError as error:
        log.warning("The webhook failed, and will be tried again: %s", error)
        with home.database.write() as connection:
            write_fact(connection, "alerts", told)
