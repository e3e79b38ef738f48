"""What is wrong with one cabinet, from its last word. No I/O."""

import time
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Row

from vendsight.protos.v1.basket_pb2 import Doubt
from vendsight.protos.v1.device_pb2 import DeviceStatus
from vendsight.protos.v1.operator_pb2 import Alert
from vendsight.server.store.basket_rules import CLOCK_TOLERANCE


def alerts_of(device: Row[Any], offline_seconds: float) -> Iterator[Alert]:
    name, status = device.name, DeviceStatus.FromString(device.status or b"")

    def alert(kind: str, text: str, count: int = 0) -> Alert:
        return Alert(kind=kind, subject=name, text=f"{name} {text}", count=count)

    if device.unsent_since and time.time() - device.unsent_since > offline_seconds:
        yield alert("unsent", f"holds visits that it has not delivered: {status.unsent_visits}.", status.unsent_visits)
    if time.time() - (device.last_seen or device.enrolled_at) > offline_seconds:
        yield alert("offline", "is offline.")
        return
    faulty = [camera for camera in status.cameras if camera.fault and not camera.starting]
    if faulty and (status.version or status.frames or status.backend):  # with no model, cameras are not opened
        dead = ", ".join(f"{camera.name} {fault_name(camera.fault)}" for camera in faulty)
        yield alert("camera", f"has a camera that does not work: {dead}.")
    if status.fallback:
        yield alert("fallback", f"fell back to {status.backend}: {status.fallback}")
    if status.error:
        yield alert("release", f"is not on its release: {status.error}")
    if status.disk:
        yield alert("disk", f"has trouble with its disk: {status.disk}.")
    if status.damaged_files:
        yield alert(
            "damage", f"has had to mend damaged files: {', '.join(status.damaged_files)}. Its disk may be failing."
        )
    if status.HasField("clock") and not abs(error := status.clock - device.last_seen) < CLOCK_TOLERANCE:
        yield alert("clock", f"has a clock that is {abs(error) / 3600:.1f} hours {'ahead' if error > 0 else 'behind'}.")


def fault_name(doubt: Any) -> str:
    known = doubt in Doubt.values()
    return (
        Doubt.Name(doubt).removeprefix("DOUBT_").removeprefix("CAMERA_").lower().replace("_", " ")
        if known
        else "faulty"
    )
