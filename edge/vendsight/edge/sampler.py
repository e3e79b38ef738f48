"""Choosing which detections of a settled scene become samples, and cutting them out. No I/O."""

import random
import time
import uuid
from collections import deque

import cv2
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
from vendsight.edge.sources import Frame
from vendsight.edge.weakness import Weakness
from vendsight.protos.v1.sample_pb2 import Detection, Sample

_MARGIN = 0.15
_LEAST_SIDE = 4  # pixels at the detector's scale
_MOST_OF_FRAME = 0.75  # a larger crop is as good as the whole frame, which never leaves the cabinet
_MOST_NEIGHBOURS = 16
_REMEMBERED = 1000
_SAME_PLACE = 0.7  # IoU
_SAME_LOOK = 20  # grey levels, in every cell of an 8×8 thumbnail


class Sampler:
    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._manifest: Manifest | None = None
        self._seen: deque[tuple[Array, Image]] = deque(maxlen=_REMEMBERED)

    def sample(
        self, frame: Frame, objects: Detections, manifest: Manifest, version: int, policy: Policy
    ) -> list[Sample]:
        if manifest is not self._manifest:
            self._manifest, self._weakness = manifest, Weakness(manifest)
        objects = objects[objects.confidence >= policy.low]
        self._weakness.record(objects, policy.high)
        letterbox = Letterbox.fit(size_of(frame.image), manifest.imgsz, manifest.stride)
        small = letterbox.shrink(frame.image)
        small_xyxy = boxes.scale(objects.xyxy, letterbox.frame_wh, letterbox.scaled_wh)
        samples = []
        for row, xyxy in enumerate(small_xyxy):
            reach = boxes.grow(xyxy, _MARGIN)
            crop = boxes.clip(np.concatenate([np.floor(reach[:2]), np.ceil(reach[2:])]), letterbox.scaled_wh)
            if min(xyxy[2:] - xyxy[:2]) < _LEAST_SIDE or boxes.area(crop) > _MOST_OF_FRAME * np.prod(
                letterbox.scaled_wh
            ):
                continue
            uncertain = objects.confidence[row] < policy.high
            if uncertain and not self._weakness.is_weak(objects.class_id[row]):
                continue
            # A confident object gets one draw, not one in every scene that it sits through.
            if self._is_new(small, xyxy, uncertain) and (uncertain or self._rng.random() < policy.confident_share):
                frame_crop = boxes.scale(crop, letterbox.scaled_wh, letterbox.frame_wh)
                sample = _describe(frame, objects, row, frame_crop, manifest.names)
                sample.version, sample.jpeg = version, encode_jpeg(small[boxes.region(crop)])
                samples.append(sample)
        return samples

    def _is_new(self, small: Image, xyxy: Array, uncertain: bool) -> bool:
        """False if the same place has looked the same before. Having passed as confident does not hide a doubt."""
        if self._seen:
            places = np.array([place for place, _ in self._seen])
            alike = (boxes.iou(xyxy[None], places[:, :4])[0] > _SAME_PLACE) & (places[:, 4] >= uncertain)
            for index in np.flatnonzero(alike):
                place, look = self._seen[index]
                if (now := _thumbnail(small, place[:4])) is not None and cv2.norm(
                    now, look, cv2.NORM_INF
                ) <= _SAME_LOOK:
                    return False
        if (now := _thumbnail(small, xyxy)) is not None:
            self._seen.append((np.append(xyxy, uncertain), now))
        return True


def _thumbnail(small: Image, xyxy: Array) -> Image | None:
    patch = small[boxes.region(xyxy)]
    return cv2.resize(patch, (8, 8), interpolation=cv2.INTER_AREA) if patch.size else None


def _describe(frame: Frame, objects: Detections, row: int, crop: Array, names: list[str]) -> Sample:
    def detection(row: int) -> Detection:
        name, confidence = names[objects.class_id[row]], float(objects.confidence[row])
        return Detection(name=name, confidence=confidence, box=to_box(objects.xyxy[row]))

    touching = [other for other in np.flatnonzero(boxes.intersection(crop[None], objects.xyxy)[0]) if other != row]
    width, height = size_of(frame.image)
    return Sample(
        id=uuid.uuid4().hex,
        captured_at=Timestamp(seconds=int(time.time())),
        frame=frame.number,
        frame_width=width,
        frame_height=height,
        crop=to_box(crop),
        detection=detection(row),
        neighbours=map(detection, touching[:_MOST_NEIGHBOURS]),
    )
