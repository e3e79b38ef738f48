"""What happens to every frame: detect if it changed, and when a scene settles, vote on it and sample it."""

import logging
import sqlite3
import time
from collections.abc import Callable
from dataclasses import replace

from vendsight.core.change import Outline
from vendsight.core.detections import Detections
from vendsight.core.images import size_of
from vendsight.edge.baskets.shelves import Shelves
from vendsight.edge.baskets.view import FLOOR
from vendsight.edge.baskets.visits import Door
from vendsight.edge.cameras.camera import Camera, picture_fault
from vendsight.edge.cameras.sources import Frame
from vendsight.edge.config import EdgeSettings
from vendsight.edge.fleet.store import BundleStore
from vendsight.edge.fleet.updater import Serving, Updater
from vendsight.edge.sampling.harvest import Harvest

log = logging.getLogger(__name__)

Listener = Callable[[Camera, Frame, Serving, Detections], None]


class Watch:
    def __init__(
        self,
        settings: EdgeSettings,
        store: BundleStore,
        updater: Updater,
        shelves: Shelves,
        door: Door,
        harvest: Harvest,
    ) -> None:
        self._settings, self._store, self._updater = settings, store, updater
        self._shelves, self._door, self._harvest = shelves, door, harvest
        self._last: dict[str, tuple[Serving, Detections]] = {}
        self._unsampled: set[str] = set()
        self.frame_ms = 0.0
        self.listeners: list[Listener] = []
        self.on_settled: Callable[[], None] = lambda: None

    def process(self, camera: Camera, frame: Frame) -> tuple[Serving, Detections] | None:
        """The frame's products, and the one version that saw all of them; None before there is a model."""
        frame, serving = replace(frame, image=camera.lens(frame.image)), self._updater.serving
        outline = Outline.of(frame.image, serving.detector.manifest.imgsz if serving else 0)
        resized = self._updater.frame_sizes.get(camera.name) != size_of(frame.image)
        self._updater.frame_sizes[camera.name] = size_of(frame.image)
        if has_settled := camera.see(frame, outline):
            self._unsampled.add(camera.name)
        if serving is None:
            return None
        last, detector = self._last.get(camera.name), serving.detector
        stale = has_settled or resized or frame.is_still or last is None or last[0] is not serving
        if camera.gate.admits(outline, stale) or last is None:
            began = time.perf_counter()
            objects = detector.objects(
                frame.image, min(FLOOR, self._store.state.policy.low, *detector.manifest.thresholds)
            )
            self.frame_ms += (1000 * (time.perf_counter() - began) - self.frame_ms) * (0.1 if self.frame_ms else 1)
            self._last[camera.name] = last = serving, objects
        if (settled := camera.settled) and not picture_fault(outline):
            view = self._shelves.view(camera, settled, serving, [last[1]] if has_settled else [])
            if camera.name in self._unsampled and self._door.visit is None:  # a hand can hold still, too
                self._unsampled.discard(camera.name)
                self._updater.scenes.add(view.image)
                self._sample(camera, frame, *last)
        products = last[1].above(detector.thresholds)
        for listener in self.listeners:
            listener(camera, frame, serving, products)
        return serving, products

    def _sample(self, camera: Camera, frame: Frame, serving: Serving, objects: Detections) -> None:
        policy = self._store.state.policy
        try:
            self._harvest.gather(camera.name, frame, objects, serving, policy, self._settings.budget(policy))
        except sqlite3.Error as error:  # a full disk must not stop the cabinet from selling
            log.error("Could not spool samples: %s", error)
        self.on_settled()
