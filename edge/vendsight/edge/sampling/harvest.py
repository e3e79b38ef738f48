"""From the shelves' steps to the spool, within the day's budget, and never the same thing twice."""

import logging
import random
import sqlite3
import time
from itertools import count

from vendsight.edge.cameras.sources import Frame
from vendsight.edge.config import EdgeSettings
from vendsight.edge.current import Current, Serving
from vendsight.edge.sampling.questions import Questions
from vendsight.edge.sampling.sampler import Sampler
from vendsight.edge.sampling.spool import Spool
from vendsight.edge.shelf.keeper import Keeper, Update
from vendsight.edge.signal import Signal
from vendsight.edge.storage.disk import Disk

log = logging.getLogger(__name__)


class Harvest:
    def __init__(
        self, settings: EdgeSettings, current: Current, keeper: Keeper, spool: Spool, disk: Disk, rng: random.Random
    ) -> None:
        self._settings, self._current, self._spool, self._rng = settings, current, spool, rng
        self._disk = disk
        self.next_family = count(spool.last_family() + 1).__next__
        self.gathered = Signal[None]()
        self._samplers: dict[str, Sampler] = {}
        self._questions = Questions(self.next_family)
        self._next_audit = 0.0
        keeper.updated.follow(self._gather)

    def _gather(self, update: Update) -> None:
        budget = self._settings.budget(self._current.policy) if self._disk.has_room() else 0
        try:
            self._questions.note_asked(self._spool.add(self._questions.new_in(update), budget))
            for camera, scene in update.scenes.items():
                self._sample(camera, scene.frame, update.serving, budget)
        except (sqlite3.Error, OSError) as error:  # a full disk must not stop the cabinet from selling
            log.error("Could not spool samples: %s", error)
        self.gathered.send(None)

    def _sample(self, camera: str, frame: Frame, serving: Serving, budget: int) -> None:
        if camera not in self._samplers:
            self._samplers[camera] = Sampler(self._rng, self._spool.sightings(camera), self.next_family)
        sampler, detector, policy = self._samplers[camera], serving.detector, self._current.policy
        objects = detector.objects(frame.image, min(policy.low, *detector.manifest.thresholds))
        spent = self._spool.today("spooled") / max(budget, 1)
        chosen = sampler.sample(frame, objects, detector.manifest, policy, spent)
        samples = [sample for sample, _ in chosen]
        if policy.audit_frames > self._spool.today("audits") and time.monotonic() >= self._next_audit:
            samples.append(sampler.audit(frame, objects.above(detector.thresholds), detector.manifest))
            # Spread over the shopping day, but a folder of photographs is not a day.
            self._next_audit = time.monotonic() + (0 if frame.is_still else 8 * 3600 / policy.audit_frames)
        for sample in samples:
            sample.version = serving.version
        kept = self._spool.add(samples, budget)
        sent = [sighting for sample, sighting in chosen if sample.id in kept]
        for sighting in sent:
            sighting.sent = True
        self._spool.remember(camera, sent)
        doubts = objects.confidence[objects.confidence >= policy.low] < policy.high
        self._spool.count_scene(len(doubts), int(doubts.sum()))
