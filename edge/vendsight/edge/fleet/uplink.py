"""Keeping in step with the server: background chores around one link."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from vendsight.core.errors import TransferError, VendsightError
from vendsight.core.policy import Policy
from vendsight.edge.catalogue import Catalogue
from vendsight.edge.chores import Chore
from vendsight.edge.config import EdgeSettings
from vendsight.edge.current import Current
from vendsight.edge.fleet.delivery import Delivery
from vendsight.edge.fleet.link import Link
from vendsight.edge.fleet.store import BundleStore
from vendsight.edge.fleet.updater import Updater
from vendsight.edge.sampling.harvest import Harvest
from vendsight.edge.sampling.spool import Spool
from vendsight.edge.shelf.keeper import Keeper, Update
from vendsight.edge.visits.ledger import Ledger
from vendsight.edge.visits.visits import Visits
from vendsight.protos.v1.basket_pb2 import Basket
from vendsight.protos.v1.device_pb2 import DeviceStatus, SyncResponse
from vendsight.protos.v1.sample_pb2 import LABEL_KIND_UNCLEAR, Label

log = logging.getLogger(__name__)

_RETRY_REFUSED_SECONDS = 6 * 3600  # each try may cost a whole download
_DOWNLOAD_TRIES = 3
_ANSWERS_IN_A_CALL = 1000


class Uplink:
    def __init__(
        self,
        settings: EdgeSettings,
        current: Current,
        keeper: Keeper,
        spool: Spool,
        ledger: Ledger,
        store: BundleStore,
        updater: Updater,
        status: Callable[[], DeviceStatus],
    ) -> None:
        self.link = Link(settings.credentials_file)
        self._settings, self._current, self._keeper = settings, current, keeper
        self._delivery, self._store, self._updater = Delivery(self.link, ledger, spool), store, updater
        self._status = status
        self.error = ""  # why the desired release is not being served
        self._desired: SyncResponse | None = None
        self._refused: tuple[SyncResponse, float] | None = None
        self._stopping = threading.Event()
        self._syncing = Chore("Reaching the server", self._sync, self._stopping, every=1)
        self._uploading = Chore("Uploading samples", self._upload, self._stopping, every=60)
        self._reporting = Chore("Uploading visits", self._delivery.send_visits, self._stopping, every=60)
        self._reconciling = Chore("Comparing visits", self._reconcile, self._stopping, every=settings.heartbeat_seconds)
        self._saving = Chore("Saving the catalogue", self._save, self._stopping, every=None)
        self._updating = Chore("Fetching the release", self._update, self._stopping, every=600)
        self._asking = Chore("Fetching answers", self._fetch_answers, self._stopping, every=settings.answer_seconds)
        self._chores = [
            self._syncing,
            self._saving,
            self._reconciling,
            self._reporting,
            self._updating,
            self._asking,
            self._uploading,
        ]

    def start(self, harvest: Harvest, visits: Visits) -> None:
        harvest.gathered.follow(self._on_samples)
        visits.recorded.follow(self._on_basket)
        self._keeper.updated.follow(self._on_scene)  # after the updater, which must have the scene when it is woken
        for chore in self._chores:
            chore.thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self.link.close()
        for chore in self._chores:
            chore.wake()
            chore.thread.join(10)
        with suppress(OSError):
            self._save()

    def _on_samples(self, _: None) -> None:
        self._uploading.wake()

    def _on_scene(self, _: Update) -> None:
        if self._desired and self._desired.HasField("trial"):
            self._updating.wake()

    def _on_basket(self, _: Basket) -> None:
        self._reporting.wake()
        self._updating.wake()
        self.link.report_now()

    def _sync(self) -> None:
        for state in self.link.sync(self._status, self._settings.heartbeat_seconds):
            self._current.policy, self._current.catalogue = Policy.from_wire(state.policy), Catalogue.from_wire(state)
            self._desired = state if state.HasField("release") else None
            if state.renew_certificate:
                self.link.renew()
                return
            for chore in self._chores[1:]:
                chore.wake()
            self._syncing.is_going_well()

    def _save(self) -> None:
        self._store.change(policy=self._current.policy, catalogue=self._current.catalogue)

    def _reconcile(self) -> None:
        self._delivery.reconcile()
        self._reporting.wake()

    def _upload(self) -> None:
        self._delivery.send_samples(self._settings.budget(self._current.policy))

    def _fetch_answers(self) -> None:
        """Answered ones are asked about again, since a reviewer may take an answer back."""
        ids = [item.id for item in self._keeper.items if not item.name.sure or item.name.source == "reviewed"]
        if self.link.connected and ids:
            labels: dict[str, Label] = {}
            for start in range(0, len(ids), _ANSWERS_IN_A_CALL):
                labels.update(self.link.answers(ids[start : start + _ANSWERS_IN_A_CALL]))
            self._keeper.answer({key: label.name for key, label in labels.items() if label.kind != LABEL_KIND_UNCLEAR})

    def _update(self) -> None:
        desired, refused = self._desired, self._refused
        if desired is None or (refused and refused[0] == desired and time.monotonic() < refused[1]):
            return
        before = self._updater.serving, self._updater.comparison, self.error
        try:
            self._follow(desired)
            self.error = ""
        except VendsightError as error:
            self._refused, self.error = (desired, time.monotonic() + _RETRY_REFUSED_SECONDS), str(error)
            log.error("Refused a release: %s", error)
        except OSError as error:
            self.error = str(error)
            raise
        finally:
            if (self._updater.serving, self._updater.comparison, self.error) != before:
                self.link.report_now()

    def _follow(self, desired: SyncResponse) -> None:
        for tries_left in reversed(range(_DOWNLOAD_TRIES)):
            try:
                return self._updater.follow(desired, self.link.fleet_key, self.link.download)
            except TransferError:
                if not tries_left:
                    raise
        return None
