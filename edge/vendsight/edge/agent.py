"""The agent: a cabinet's cameras, visits, samples and releases, with or without a server."""

import logging
import random
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.metadata import version

from vendsight.core.bundle import FORMAT_VERSION
from vendsight.core.errors import StateError
from vendsight.core.files import sole_user
from vendsight.core.service import tell_systemd
from vendsight.edge.cameras.camera import Camera
from vendsight.edge.cameras.sources import Frame, agent_frames
from vendsight.edge.catalogue import Catalogue
from vendsight.edge.chores import Chore
from vendsight.edge.config import CameraSettings, EdgeSettings
from vendsight.edge.current import Current, Serving
from vendsight.edge.fleet.store import BundleStore
from vendsight.edge.fleet.updater import Updater
from vendsight.edge.fleet.uplink import Uplink
from vendsight.edge.lean import keep_lean
from vendsight.edge.sampling.harvest import Harvest
from vendsight.edge.sampling.spool import Spool
from vendsight.edge.shelf.keeper import Keeper
from vendsight.edge.storage.damage import damaged_lately
from vendsight.edge.storage.disk import Disk
from vendsight.edge.storage.vault import Vault
from vendsight.edge.visits.archive import Archive
from vendsight.edge.visits.basket import count_stock
from vendsight.edge.visits.ledger import Ledger
from vendsight.edge.visits.upgrade import upgrade
from vendsight.edge.visits.visits import Visits
from vendsight.edge.watch import Watch
from vendsight.protos.v1.device_pb2 import DeviceStatus

log = logging.getLogger(__name__)

_AGENT_VERSION = version("vendsight")
_PRUNE_SECONDS = 600
_HUNG_SECONDS = 30  # a hung GPU needs a restart


@contextmanager
def running_agent(settings: EdgeSettings, seed: int | None = None) -> Iterator["Agent"]:
    keep_lean()
    with ExitStack() as stack:
        stack.enter_context(sole_user(settings.home, "agent"))
        disk = Disk(settings.home)
        archive = stack.enter_context(closing(Archive(settings.home, settings.visits, disk)))
        vault = stack.enter_context(closing(Vault(settings.home, disk)))
        upgrade(vault)
        spool = stack.enter_context(closing(Spool(settings.home / "spool.db", settings.spool_bytes, vault)))
        yield stack.enter_context(closing(Agent(settings, disk, vault, spool, archive, random.Random(seed))))


class Agent:
    def __init__(
        self, settings: EdgeSettings, disk: Disk, vault: Vault, spool: Spool, archive: Archive, rng: random.Random
    ) -> None:
        self._settings, self.disk, self._vault, self.spool = settings, disk, vault, spool
        self._ledger = ledger = Ledger(vault)
        store = BundleStore(settings.home)
        self._current = current = Current(store.state.catalogue, store.state.policy)
        fed_by_hand = [CameraSettings(source="frames given to `process`")]
        # Each part follows those above it, and knows nothing of those below.
        self.cameras = [Camera(item, settings.settle_frames) for item in settings.cameras or fed_by_hand]
        self.watch = Watch(current, settings.refresh_seconds)
        self.keeper = Keeper(self.cameras, current, ledger.shelves.read(), held=ledger.left_open is not None)
        harvest = Harvest(settings, current, self.keeper, spool, disk, rng)
        self.visits = Visits(settings, current, self.keeper, ledger, archive, harvest.next_family)
        self._updater = Updater(settings, store, disk, current, self.keeper, self.visits)
        self.stopping = threading.Event()
        self.uplink: Uplink | None = None
        if settings.credentials_file.exists():
            self.uplink = Uplink(settings, current, self.keeper, spool, ledger, store, self._updater, self.status)
            self.uplink.start(harvest, self.visits)
        elif not self.serving:
            raise StateError("there is no model to run: enrol with `vendsight edge enroll TOKEN`, or give --bundle")
        self._faults: list[object] = []
        self._chores = [
            Chore("Housekeeping", self._keep_house, self.stopping, every=1),
            Chore("Deleting old frames", archive.prune, self.stopping, every=_PRUNE_SECONDS),
        ]
        for chore in self._chores:
            chore.thread.start()

    @property
    def serving(self) -> Serving | None:
        return self._current.serving

    @property
    def catalogue(self) -> Catalogue:
        return self._current.catalogue

    def process(self, frame: Frame, camera: int = 0) -> None:
        """One frame, for a caller that reads the camera itself. A photograph has been followed when this returns."""
        self._see(self.cameras[camera], frame)
        if frame.is_still:
            self.keeper.wait()

    def run_cameras(self, once: bool = False) -> None:
        """Read every camera on a thread of its own, until all have ended. `once` takes files as fast as they come."""
        sources = [agent_frames(camera.source, self.stopping, once, camera.caught_up) for camera in self.cameras]
        if not self.serving:
            log.info("Waiting for the server's first release.")
        while not self.serving and not self.stopping.wait(0.05):
            tell_systemd("WATCHDOG=1")
        for camera in self.cameras:
            camera.note_opening()
        failures: list[Exception] = []
        busy_since: dict[str, float] = {}

        def read(camera: Camera, frames: Iterator[Frame]) -> None:
            try:
                for frame in frames:
                    busy_since[camera.name] = time.monotonic()
                    self._see(camera, frame)
                    del busy_since[camera.name]
            except Exception as error:
                failures.append(error)

        threads = [
            threading.Thread(target=read, args=pair, daemon=True) for pair in zip(self.cameras, sources, strict=True)
        ]
        for thread in threads:
            thread.start()
        try:
            while (
                not failures
                and (any(thread.is_alive() for thread in threads) or not once)
                and not self.stopping.wait(0.1)
            ):
                oldest = min([self.keeper.busy_since, *busy_since.copy().values()])
                if time.monotonic() - oldest < _HUNG_SECONDS:
                    tell_systemd("WATCHDOG=1")
        finally:
            if failures or any(thread.is_alive() for thread in threads):
                self.stopping.set()
            for thread in threads:
                thread.join(5)
        if failures:
            raise failures[0]
        self.keeper.wait()

    def status(self) -> DeviceStatus:
        serving = self.serving
        return DeviceStatus(
            agent_version=_AGENT_VERSION,
            bundle_format=FORMAT_VERSION,
            version=serving.version if serving else 0,
            backend=serving.detector.backend if serving else "",
            fallback=serving.detector.fallback[:500] if serving else "",
            error=self.uplink.error[:500] if self.uplink else "",
            failed_version=self._updater.failed_version,
            comparison=self._updater.comparison,
            frames=sum(camera.frames for camera in self.cameras),
            frame_ms=self.keeper.detect_ms,
            cameras=[camera.status() for camera in self.cameras] if self._settings.cameras else [],
            stock=count_stock(self.keeper.items, self.catalogue),
            spooled_samples=len(self.spool),
            unsent_visits=self._ledger.unsent(),
            sent_bytes_today=self.spool.today("sent"),
            objects_today=self.spool.today("objects"),
            uncertain_today=self.spool.today("uncertain"),
            disk=self.disk.fault() or self.disk.warning(),
            clock=time.time(),
            damaged_files=damaged_lately(self._settings.home),
        )

    def flush(self, patience: float = 5.0) -> bool:
        """Wait while what is unsent is shrinking. Whether nothing is left."""
        left, changed_at = len(self.spool) + self._ledger.unsent(), time.monotonic()
        while left and self.uplink and time.monotonic() - changed_at < patience and not self.stopping.wait(0.05):
            if (now := len(self.spool) + self._ledger.unsent()) != left:
                left, changed_at = now, time.monotonic()
        return not left

    def close(self) -> None:
        self.stopping.set()
        if self.uplink:
            self.uplink.stop()
        for chore in self._chores:
            chore.wake()
            chore.thread.join(10)
        self.keeper.close()
        with suppress(OSError):
            self._updater.note_survival(stopping=True)

    def _see(self, camera: Camera, frame: Frame) -> None:
        self.watch.show(camera.name, camera.see(frame))

    def _keep_house(self) -> None:
        self._vault.mend()
        cameras = [camera.status() for camera in self.cameras]
        faults = [self.disk.has_room(), *((camera.fault, camera.starting) for camera in cameras)]
        if faults != self._faults and self.uplink:
            self.uplink.link.report_now()
        self._faults = faults
        if self.serving:
            self.visits.close_if_abandoned()
        self._updater.note_survival()
