"""From settled scenes to the spool, within the day's budget, and never the same thing twice."""

import random
import time
from itertools import count

from vendsight.core.detections import Detections
from vendsight.core.policy import Policy
from vendsight.edge.cameras.sources import Frame
from vendsight.edge.fleet.updater import Serving
from vendsight.edge.sampling.sampler import Sampler
from vendsight.edge.sampling.spool import Spool


class Harvest:
    def __init__(self, spool: Spool, rng: random.Random) -> None:
        self._spool, self._rng = spool, rng
        self.next_family = count(spool.last_family() + 1).__next__
        self._samplers: dict[str, Sampler] = {}
        self._next_audit = 0.0

    def gather(
        self, camera: str, frame: Frame, objects: Detections, serving: Serving, policy: Policy, budget: int
    ) -> None:
        if camera not in self._samplers:
            self._samplers[camera] = Sampler(self._rng, self._spool.sightings(camera), self.next_family)
        sampler, detector = self._samplers[camera], serving.detector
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
