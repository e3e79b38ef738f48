"""From settled scenes to the spool, within the day's budget, and never the same thing twice."""

import random
import time

from vendsight.core.detections import Detections
from vendsight.core.policy import Policy
from vendsight.edge.sampler import Families, Sampler
from vendsight.edge.sources import Frame
from vendsight.edge.spool import Spool
from vendsight.edge.updater import Serving


class Harvest:
    def __init__(self, spool: Spool, rng: random.Random) -> None:
        self._spool, self._rng = spool, rng
        self._families = Families(spool.last_family())
        self._samplers: dict[str, Sampler] = {}
        self._next_audit = 0.0

    def gather(
        self, camera: str, frame: Frame, objects: Detections, serving: Serving, policy: Policy, budget: int
    ) -> int:
        """How many samples the scene gave."""
        if camera not in self._samplers:
            self._samplers[camera] = Sampler(self._rng, self._spool.sightings(camera), self._families)
        sampler, detector = self._samplers[camera], serving.detector
        spent = self._spool.spooled_today() / max(budget, 1)
        chosen = sampler.sample(frame, objects, detector.manifest, policy, spent)
        samples = [sample for sample, _ in chosen]
        if policy.audit_frames > self._spool.audits_today() and time.monotonic() >= self._next_audit:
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
        return len(kept)
