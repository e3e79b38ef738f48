"""The agent: detects on every frame and samples settled scenes, with or without a server."""

import logging
import random
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version

from vendsight.core.credentials import Credentials
from vendsight.core.detections import Detections
from vendsight.core.errors import StateError
from vendsight.core.files import sole_user
from vendsight.core.images import size_of
from vendsight.edge.catalogue import Catalogue
from vendsight.edge.config import EdgeSettings
from vendsight.edge.harvest import Harvest
from vendsight.edge.link import Link
from vendsight.edge.settling import Settling
from vendsight.edge.sources import Frame
from vendsight.edge.spool import Spool
from vendsight.edge.store import BundleStore
from vendsight.edge.updater import Serving, Updater
from vendsight.edge.uplink import Uplink
from vendsight.protos.v1.device_pb2 import DeviceStatus

log = logging.getLogger(__name__)

_AGENT_VERSION = version("vendsight")


@contextmanager
def running_agent(settings: EdgeSettings, seed: int | None = None) -> Iterator["Agent"]:
    with ExitStack() as stack:
        stack.enter_context(sole_user(settings.home, "agent"))
        spool = Spool(settings.home / "spool.db", settings.spool_bytes)
        stack.callback(spool.close)
        agent = Agent(settings, spool, random.Random(seed))
        stack.callback(agent.stop)
        yield agent


class Agent:
    def __init__(self, settings: EdgeSettings, spool: Spool, rng: random.Random) -> None:
        self._settings, self.spool = settings, spool
        self._store = BundleStore(settings.home)
        self._updater = Updater(settings, self._store)
        self._settling, self._harvest = Settling(settings.settle_frames), Harvest(spool, rng)
        self._frames = 0
        self.stopping = threading.Event()
        self.uplink: Uplink | None = None
        if settings.credentials_file.exists():
            link = Link(Credentials.load(settings.credentials_file))
            self.uplink = Uplink(link, settings, spool, self._store, self._updater, self.status)
            self.uplink.start()
        elif not self.serving:
            raise StateError("there is no model to run: enrol with `vendsight edge enroll TOKEN`, or give --bundle")

    @property
    def serving(self) -> Serving | None:
        return self._updater.serving

    @property
    def catalogue(self) -> Catalogue:
        return self._store.state.catalogue

    def wait_for_model(self) -> None:
        if not self.serving:
            log.info("Waiting for the server's first release.")
        while not self.serving and not self.stopping.wait(0.05):
            pass

    def process(self, frame: Frame) -> tuple[Serving, Detections]:
        """The frame's products, and the one version that saw all of them."""
        if (serving := self.serving) is None:
            raise StateError("no release has arrived yet")
        detector, policy = serving.detector, self._store.state.policy
        self._updater.frame_wh = size_of(frame.image)
        self._frames += 1
        if not self._settling.is_new_scene(frame.image, frame.is_still):
            return serving, detector(frame.image)
        objects = detector.objects(frame.image, min(policy.low, float(detector.thresholds.min())))
        try:
            if self._harvest.gather("", frame, objects, serving, policy, self._settings.budget(policy)) and self.uplink:
                self.uplink.upload_soon()
        except sqlite3.Error as error:  # a full disk must not stop the cabinet from selling
            log.error("Could not spool samples: %s", error)
        return serving, objects.above(detector.thresholds)

    def status(self) -> DeviceStatus:
        serving = self.serving
        return DeviceStatus(
            agent_version=_AGENT_VERSION,
            version=serving.version if serving else 0,
            backend=serving.detector.backend if serving else "",
            error=self.uplink.error[:500] if self.uplink else "",
            frames=self._frames,
            spooled_samples=len(self.spool),
        )

    def flush(self, patience: float = 5.0) -> bool:
        """Wait while the spool is shrinking. Whether it is empty."""
        left, changed_at = len(self.spool), time.monotonic()
        while left and self.uplink and time.monotonic() - changed_at < patience and not self.stopping.wait(0.05):
            if (now := len(self.spool)) != left:
                left, changed_at = now, time.monotonic()
        return not left

    def stop(self) -> None:
        self.stopping.set()
        if self.uplink:
            self.uplink.stop()
