"""Choosing which detections of a settled scene are worth a cabinet's data, and cutting them out. No I/O."""

import random
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable

import numpy as np
from google.protobuf.timestamp_pb2 import Timestamp

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.bundle import Manifest
from vendsight.core.detections import Detections
from vendsight.core.images import encode_jpeg, size_of
from vendsight.core.letterbox import Letterbox
from vendsight.core.policy import Policy
from vendsight.core.wire import to_box
from vendsight.edge.cameras.sources import Frame
from vendsight.edge.crops import MOST_NEIGHBOURS, crop_around
from vendsight.edge.sampling.memory import Sighting, Sightings, UsualView, thumbnail
from vendsight.edge.sampling.weakness import Weakness
from vendsight.protos.v1.sample_pb2 import Detection, Sample

_MOST_IN_FRAME = 300
_CLOSE_CALL = 0.3  # between the two best classes
_RECENT = 200  # samples, against which variety is measured


class Sampler:
    """For one camera. `next_family` numbers new objects across all of a device's cameras."""

    def __init__(self, rng: random.Random, known: list[Sighting], next_family: Callable[[], int]) -> None:
        self._rng, self._next_family = rng, next_family
        self._manifest: Manifest | None = None
        self._sightings, self._usual = Sightings(known), UsualView()
        self._recent: deque[tuple[str, int, int]] = deque(maxlen=_RECENT)

    def sample(
        self, frame: Frame, objects: Detections, manifest: Manifest, policy: Policy, spent: float
    ) -> list[tuple[Sample, Sighting]]:
        """Best first. `spent` is the share of today's budget that has gone, which a sample's worth must match."""
        if manifest is not self._manifest:
            self._manifest, self._weakness = manifest, Weakness(manifest)
        objects = objects[objects.confidence >= policy.low]
        self._weakness.record(objects, policy.high)
        letterbox = Letterbox.fit(size_of(frame.image), manifest.imgsz, manifest.stride)
        small, places = letterbox.shrink(frame.image), objects.xyxy / np.tile(letterbox.frame_wh, 2)
        chosen = []
        for row, place in enumerate(places):
            if (crop := crop_around(place * np.tile(letterbox.scaled_wh, 2), letterbox.scaled_wh)) is None:
                continue
            name = manifest.names[objects.class_id[row]]
            same, near = self._sightings.recall(small, place)
            if same and same.sent:
                continue
            sighting = same or self._first_sight(small, place, name, near)
            worth = self._doubt(objects, row, policy, is_new=not same, flickers=sighting.name != name)
            worth *= self._variety(name, place) * (0.6 if sighting.family is not None else 1)
            if worth > 0.8 * spent:
                sighting.family = self._next_family() if sighting.family is None else sighting.family
                sample = _describe(
                    frame, objects, boxes.scale(crop, letterbox.scaled_wh, letterbox.frame_wh), manifest, row
                )
                sample.jpeg = encode_jpeg(small[boxes.region(crop)])
                sample.worth, sample.family, sample.arrived = worth, sighting.family, sighting.arrived
                chosen.append((sample, sighting))
                self._recent.append(_kind(name, place))
        self._usual.record(small, places[objects.confidence >= policy.high])
        return sorted(chosen, key=lambda pair: -pair[0].worth)

    def audit(self, frame: Frame, objects: Detections, manifest: Manifest) -> Sample:
        """The whole frame, at the detector's scale: the only way to learn of what the detector does not see at all."""
        sample = _describe(frame, objects, np.array([0, 0, *size_of(frame.image)]), manifest, None)
        sample.jpeg = encode_jpeg(Letterbox.fit(size_of(frame.image), min(manifest.imgsz, 1280), 1).shrink(frame.image))
        sample.whole_frame, sample.worth, sample.family = True, 0.6, self._next_family()
        return sample

    def _first_sight(self, small: Image, place: Array, name: str, near: Sighting | None) -> Sighting:
        arrived = bool(near and near.arrived) or self._usual.has_arrived(small, place)
        sighting = Sighting(place, thumbnail(small, place), name, near.family if near else None, arrived=arrived)
        self._sightings.add(sighting)
        return sighting

    def _doubt(self, objects: Detections, row: int, policy: Policy, is_new: bool, flickers: bool) -> float:
        confidence, margin = objects.confidence[row], objects.margin[row]
        if flickers or (margin < _CLOSE_CALL and confidence - margin >= policy.low):
            return 1.0
        if confidence < policy.high:
            return float(0.5 + 0.4 * confidence / policy.high) if self._weakness.is_weak(objects.class_id[row]) else 0.0
        # One draw for each object, not one in every scene that it sits through.
        return 0.6 if is_new and self._rng.random() < policy.confident_share else 0.0

    def _variety(self, name: str, place: Array) -> float:
        same_class = Counter(kind for kind in self._recent if kind[0] == name)
        return 1 / (1 + 0.02 * same_class.total() + 0.15 * same_class[_kind(name, place)])


def _kind(name: str, place: Array) -> tuple[str, int, int]:
    return name, int(2 * (place[0] + place[2])), int(2 * (place[1] + place[3]))


def _describe(frame: Frame, objects: Detections, crop: Array, manifest: Manifest, row: int | None) -> Sample:
    def detection(row: int) -> Detection:
        name, confidence = manifest.names[objects.class_id[row]], float(objects.confidence[row])
        return Detection(name=name, confidence=confidence, box=to_box(objects.xyxy[row]))

    touching = [
        other for other in np.flatnonzero(boxes.intersection(crop[None], objects.xyxy)[0]).tolist() if other != row
    ]
    width, height = size_of(frame.image)
    return Sample(
        id=uuid.uuid4().hex,
        captured_at=Timestamp(seconds=int(time.time())),
        frame=frame.number,
        frame_width=width,
        frame_height=height,
        crop=to_box(crop),
        detection=None if row is None else detection(row),
        neighbours=map(detection, touching[: _MOST_IN_FRAME if row is None else MOST_NEIGHBOURS]),
    )
