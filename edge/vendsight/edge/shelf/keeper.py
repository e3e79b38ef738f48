"""Keeping the remembered shelves in step with the cameras' settled scenes, and telling followers what changed."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from vendsight.core.threads import map_ahead
from vendsight.edge.cameras.camera import Camera, Settled
from vendsight.edge.current import Current, Serving
from vendsight.edge.shelf.memory import Item, Shelf
from vendsight.edge.shelf.observer import Observer
from vendsight.edge.shelf.second_look import by_this_version, in_this_light
from vendsight.edge.shelf.step import Step, step
from vendsight.edge.shelf.survey import Survey, survey
from vendsight.edge.signal import Signal

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Update:
    """A step, with the scenes and the version that made it."""

    step: Step
    scenes: Mapping[str, Settled]
    serving: Serving


class Keeper:
    """While it is `held` the shelves stay as they are, so that a visit is one step whatever the hand did between."""

    def __init__(self, cameras: Sequence[Camera], current: Current, shelves: Mapping[str, Shelf], held: bool) -> None:
        self.cameras, self._current = cameras, current
        self.shelves, self.held = shelves, held
        self.lock = threading.RLock()
        self.unattended, self.renamed = Signal[Update](), Signal[None]()  # sent under the lock
        self.updated = Signal[Update]()  # after every step, on the keeper's own thread
        self.busy_since = math.inf  # of its thread, for the watchdog
        self._newest: dict[str, Settled] = {}
        self._observer: Observer | None = None
        self._taken: dict[str, int] = {}  # the number of each camera's scene that is remembered
        self._surveys: dict[str, tuple[Shelf, Settled, Survey]] = {}
        self._worker = ThreadPoolExecutor(1, "shelf")  # cameras must go on being read meanwhile
        self._last_job: dict[str, Future[None]] = {}
        for camera in cameras:
            camera.scenes.follow(partial(self._on_scene, camera))
        current.swapped.follow(lambda _: self._later(self._catch_up))

    @property
    def items(self) -> list[Item]:
        return [item for shelf in self.shelves.values() for item in shelf.items]

    @property
    def detect_ms(self) -> float:
        return self._observer.detect_ms if self._observer else 0

    def preview(self, scenes: Mapping[str, Settled]) -> Update:
        """The step to these scenes, which is not yet taken. Call it under the lock."""
        serving, assortment = self._current.required(), self._current.catalogue.assortment
        if self._observer is None or self._observer.detector is not serving.detector:
            self._observer = Observer(serving.detector, serving.recogniser)
        self.shelves = {
            name: by_this_version(shelf, self._observer, assortment) for name, shelf in self.shelves.items()
        }
        scenes = {name: scene for name, scene in scenes.items() if scene.number > self._taken.get(name, 0)}
        known = [name for name in scenes if name in self.shelves]
        surveys = dict(zip(known, map_ahead(lambda name: self._survey(name, scenes[name]), known), strict=True))
        result = step(self.shelves, surveys, self._observer, assortment)
        first = {
            name: by_this_version(Shelf(scene.frame.image), self._observer, assortment)
            for name, scene in scenes.items()
            if name not in self.shelves
        }
        after, names = {**result.after, **first}, [camera.name for camera in self.cameras]
        return Update(replace(result, after={name: after[name] for name in names if name in after}), scenes, serving)

    def accept(self, update: Update) -> None:
        self.shelves = update.step.after
        self._taken |= {name: scene.number for name, scene in update.scenes.items()}
        self._surveys.clear()
        self._later(partial(self._finish, update))

    def follow(self, scenes: Mapping[str, Settled]) -> None:
        """Take the step to these scenes, which no visit accounts for."""
        with self.lock:
            self.accept(update := self.preview(scenes))
            self.unattended.send(update)

    def answer(self, names: Mapping[str, str]) -> None:
        """A person's word on items, by id: a class name, or nothing for what is no product."""

        def answered(item: Item) -> Item:
            if item.id in names:
                name = replace(item.name, sure=names[item.id], source="reviewed")
            else:  # an answer that has been taken back
                name = replace(item.name, sure="", source="") if item.name.source == "reviewed" else item.name
            return item if name == item.name else replace(item, name=name)

        with self.lock:
            for camera, shelf in self.shelves.items():
                if (items := tuple(map(answered, shelf.items))) != shelf.items:
                    self.shelves = {**self.shelves, camera: replace(shelf, items=items)}
                    self.renamed.send(None)

    def wait(self) -> None:
        """Until every scene so far has been followed, and the followers told."""
        for _ in range(2):
            self._later(lambda: None).result()

    def close(self) -> None:
        self._worker.shutdown()

    def _finish(self, update: Update) -> None:
        """What the door need not wait for."""
        for name in update.scenes:
            with self.lock:
                if self._observer and (shelf := self.shelves.get(name)) and shelf.seen_by == self._observer.key:
                    self.shelves = {
                        **self.shelves,
                        name: in_this_light(shelf, self._observer, self._current.catalogue.assortment),
                    }
        self.updated.send(update)

    def _survey(self, name: str, scene: Settled) -> Survey:
        assert self._observer
        shelf, known = self.shelves[name], self._surveys.get(name)
        if known is None or known[0] is not shelf or known[1] is not scene:
            known = self._surveys[name] = shelf, scene, survey(shelf, scene.frame.image, self._observer)
        return known[2]

    def _on_scene(self, camera: Camera, scene: Settled) -> None:
        if scene.frame.is_still and camera.name in self._last_job:  # none is skipped, so they must not pile up
            self._last_job[camera.name].result()
        self._newest[camera.name] = scene
        self._last_job[camera.name] = self._later(partial(self._take, camera, scene))

    def _take(self, camera: Camera, scene: Settled) -> None:
        if self._current.serving is None or scene is not self._newest[camera.name]:
            return
        with self.lock:
            if scene.number <= self._taken.get(camera.name, 0):
                return
            if not self.held:
                self.follow({camera.name: scene})
            elif scene is camera.settled:
                self.preview(self._settled())  # the work is then done when the door closes

    def _catch_up(self) -> None:
        with self.lock:
            if not self.held:
                self.follow(self._settled())

    def _settled(self) -> dict[str, Settled]:
        return {camera.name: scene for camera in self.cameras if (scene := camera.settled) and not scene.fault}

    def _later(self, job: Callable[[], None]) -> Future[None]:
        def run() -> None:
            self.busy_since = time.monotonic()
            try:
                job()
            except Exception:  # the next scene, or the next visit, starts again from the same shelves
                log.exception("Could not follow the shelves.")
            self.busy_since = math.inf

        with suppress(RuntimeError):  # the agent is stopping
            return self._worker.submit(run)
        (skipped := Future[None]()).set_result(None)
        return skipped
