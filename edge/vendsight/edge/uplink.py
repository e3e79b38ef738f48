"""Keeping in step with the server: three background chores around one link."""

import logging
import threading
import time
from collections.abc import Callable

from vendsight.core.errors import VendsightError
from vendsight.core.policy import Policy
from vendsight.edge.catalogue import Catalogue
from vendsight.edge.chores import Chore
from vendsight.edge.config import EdgeSettings
from vendsight.edge.link import Link
from vendsight.edge.spool import Spool
from vendsight.edge.store import BundleStore
from vendsight.edge.updater import Updater
from vendsight.protos.v1.device_pb2 import DeviceStatus, SignedRelease

log = logging.getLogger(__name__)

_RETRY_REFUSED_SECONDS = 6 * 3600  # each try may cost a whole download


class Uplink:
    def __init__(
        self,
        link: Link,
        settings: EdgeSettings,
        spool: Spool,
        store: BundleStore,
        updater: Updater,
        status: Callable[[], DeviceStatus],
    ) -> None:
        self.link, self._settings, self._spool, self._store, self._updater = link, settings, spool, store, updater
        self._status = status
        self.error = ""  # why the desired release is not being served
        self._desired: SignedRelease | None = None
        self._refused: SignedRelease | None = None
        self._refused_at = 0.0
        self._stopping = threading.Event()
        self._syncing = Chore("Reaching the server", self._sync, self._stopping, every=1)
        self._uploading = Chore("Uploading", self._upload, self._stopping, every=60)
        self._updating = Chore("Fetching the release", self._update, self._stopping, every=600)
        self._chores = [self._syncing, self._uploading, self._updating]

    def start(self) -> None:
        for chore in self._chores:
            chore.thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self.link.close()
        for chore in self._chores:
            chore.wake()
            chore.thread.join(10)

    def upload_soon(self) -> None:
        self._uploading.wake()

    def _sync(self) -> None:
        for state in self.link.sync(self._status, self._settings.heartbeat_seconds):
            self._desired = state.release if state.HasField("release") else None
            self._updating.wake()
            self._store.follow(Policy.from_wire(state.policy), Catalogue.from_wire(state))
            self._uploading.wake()
            self._syncing.is_going_well()

    def _upload(self) -> None:
        # Only while connected, or attempts that never left the box would use up the day's budget.
        while self.link.connected and (batch := self._spool.take(self._settings.budget(self._store.state.policy))):
            reply = self.link.upload(batch)
            self._spool.settle(reply.stored_ids, reply.refused)
            for sample_id, reason in reply.refused.items():
                log.warning("The server refused sample %s, which is set aside: %s", sample_id, reason)

    def _update(self) -> None:
        desired = self._desired
        if desired is None or (
            desired == self._refused and time.monotonic() - self._refused_at < _RETRY_REFUSED_SECONDS
        ):
            return
        before = self._updater.serving, self.error
        try:
            self._updater.apply(desired, self.link.release_key, self.link.download)
            self.error = ""
        except VendsightError as error:
            self._refused, self._refused_at, self.error = desired, time.monotonic(), str(error)
            log.error("Refused a release: %s", error)
        except OSError as error:
            self.error = str(error)
            raise
        finally:
            if (self._updater.serving, self.error) != before:
                self.link.report_now()
