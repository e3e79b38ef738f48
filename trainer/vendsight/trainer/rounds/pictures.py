"""A product's pictures as views: the operator's photographs, and the crops that it was added from."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vendsight.core import boxes
from vendsight.core.errors import InputError
from vendsight.core.images import decode_image, size_of
from vendsight.core.threads import map_ahead
from vendsight.core.wire import to_xyxy
from vendsight.protos.v1.sample_pb2 import StoredSample
from vendsight.protos.v1.trainer_pb2 import Basis
from vendsight.trainer.datasets.base import examples_in
from vendsight.trainer.datasets.dataset import Example
from vendsight.trainer.recognition.views import View
from vendsight.trainer.scenes.scene import Scene

log = logging.getLogger(__name__)

_MOST = 32  # of each kind, the newest, from which a few are chosen


def views_of(basis: Basis, images: Path, samples: Sequence[StoredSample], name: str) -> list[View]:
    photos = examples_in(images, [photo.image for photo in basis.photos if photo.class_name == name][-_MOST:])
    named = [stored for stored in samples if stored.label.name == name and not stored.label.model_labelled]
    scenes = map_ahead(Example.load, photos) if photos else map(_as_scene, named[-_MOST:])
    try:
        return [View.of(scene, row, name) for scene in scenes for row in range(min(len(scene.xyxy), _MOST))]
    except InputError as error:  # it must not hold back the other products
        log.warning("Left out the photographs of %s: %s", name, error)
        return []


def _as_scene(stored: StoredSample) -> Scene:
    sample = stored.sample
    image, crop = decode_image(sample.jpeg, f"sample {stored.number}"), to_xyxy(sample.crop)
    xyxy = to_xyxy(stored.label.box if stored.label.HasField("box") else sample.detection.box) - np.tile(crop[:2], 2)
    xyxy = boxes.scale(xyxy, (crop[2] - crop[0], crop[3] - crop[1]), size_of(image))
    return Scene(image, boxes.clip(xyxy, size_of(image))[None], np.zeros(1, np.int64))
