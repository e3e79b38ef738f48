"""What a device says on one stream, from its first heartbeat to its leaving."""

import secrets
import threading
import time

from sqlalchemy import Connection, insert, select, update

from vendsight.core.errors import InputError
from vendsight.protos.v1.device_pb2 import DeviceStatus
from vendsight.server.store.database import Database
from vendsight.server.store.incidents import report
from vendsight.server.store.schema import days, devices

_MAX_STATUS_BYTES = 128 << 10
RIVALRY_SECONDS = 30  # a dead stream's last heartbeats may come late, but all at once


class Heartbeats:
    def __init__(self, database: Database, device_id: str) -> None:
        self._database, self._device_id, self._stream = database, device_id, secrets.token_hex(16)
        self._turn = threading.Lock()  # a heartbeat that is being written must not follow the leaving
        self._has_spoken = self._has_left = False
        self._rival_since: float | None = None

    def record(self, status: DeviceStatus) -> None:
        if status.ByteSize() > _MAX_STATUS_BYTES:
            raise InputError(f"a status may hold at most {_MAX_STATUS_BYTES} bytes")
        now, own = time.time(), devices.c.id == self._device_id
        with self._turn:
            if self._has_left:
                return
            with self._database.write(own_rows=True) as connection:
                row = connection.execute(select(*devices.c["name", "stream", "unsent_since"]).where(own)).one()
                news = {"last_seen": now, "connected": True, "status": status.SerializeToString()}
                unsent_since = (row.unsent_since or now) if status.unsent_visits else None
                connection.execute(
                    update(devices).where(own).values(**news, stream=self._stream, unsent_since=unsent_since)
                )
                self._count_day(connection, status, now)
            if self._has_a_rival(row.stream):
                with self._database.write() as connection:
                    report(connection, "copied", row.name)

    def leave(self) -> None:
        """Unless the device has been heard since, on another stream."""
        with self._turn:
            self._has_left = True
            with self._database.write(own_rows=True) as connection:
                leaving = update(devices).filter_by(id=self._device_id, stream=self._stream)
                connection.execute(leaving.values(connected=False))

    def _has_a_rival(self, last_stream: str) -> bool:
        """Whether another stream has long spoken for the device between every two heartbeats of this one."""
        was_interrupted, self._has_spoken = self._has_spoken and last_stream != self._stream, True
        self._rival_since = (self._rival_since or time.monotonic()) if was_interrupted else None
        return self._rival_since is not None and time.monotonic() - self._rival_since > RIVALRY_SECONDS

    def _count_day(self, connection: Connection, status: DeviceStatus, now: float) -> None:
        day = {"day": int(now // 86400), "device_id": self._device_id}
        figures = {
            "objects": status.objects_today,
            "uncertain": status.uncertain_today,
            "sent_bytes": status.sent_bytes_today,
        }
        if any(figures.values()) and not connection.execute(update(days).filter_by(**day).values(figures)).rowcount:
            connection.execute(insert(days).values(day | figures))
