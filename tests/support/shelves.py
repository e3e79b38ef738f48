"""Drawn shelves with products in known places, and samples as devices send them."""

import uuid

import numpy as np

from vendsight.cli.demo.cabinet import draw_scene
from vendsight.cli.demo.products import NAMES, pack
from vendsight.core.images import encode_jpeg, size_of, write_jpeg
from vendsight.core.wire import to_box
from vendsight.edge.cameras.sources import Frame
from vendsight.protos.v1.sample_pb2 import Detection, Sample
from vendsight.trainer.scenes.canvas import Canvas, Piece, corners, pose

SLOTS = [(110, 110), (320, 110), (530, 110), (110, 305), (320, 305), (530, 305)]
CHILLI, LIME, WAFO, POP = "Crunch chilli", "Crunch lime", "Wafo salt", "Pop chilli"
UNSEEN = "Crunch salt"  # the `recognising` bundle's gallery lacks it
_NOISE = np.random.default_rng(0)


def shelf(*names):
    """One name, or None, for each slot in turn."""
    canvas = Canvas(draw_scene(np.random.default_rng(1), False, products=[]).image)
    for name, centre in zip(names, SLOTS, strict=False):
        if name:
            picture = pack(NAMES.index(name))
            canvas.paste(
                Piece(picture, corners(np.array([0, 0, *size_of(picture)])), 0),
                pose(size_of(picture), np.array(centre)),
            )
    return canvas.image


def noisy(image, sigma=3):
    return np.clip(image + sigma * _NOISE.standard_normal(image.shape, np.float32), 0, 255).astype(np.uint8)


def photograph(image, number=0):
    return Frame("test", number, image, is_still=True)


def drop(folder, image):
    """Put a new photograph, whole, into a folder that an agent watches."""
    write_jpeg(hidden := folder / ".new.jpg", image)
    hidden.rename(folder / f"{len(list(folder.iterdir())):04}.jpg")


def sample(name=CHILLI, **fields):
    detection = Detection(name=name, confidence=0.5, box=to_box([60, 45, 160, 175]))
    shape = {"frame_width": 640, "frame_height": 416, "crop": to_box([45, 25, 175, 195]), "detection": detection}
    jpeg = encode_jpeg(np.full((51, 39, 3), 128, np.uint8))
    return Sample(**{"id": uuid.uuid4().hex, "jpeg": jpeg, **shape, **fields})


def with_stranger(slot):
    """A pack in a brand's design, in colours that no registered product has."""
    image, bare = shelf(*[None] * slot, CHILLI), shelf()
    return np.where((image != bare).any(axis=2, keepdims=True), image[..., [2, 0, 1]], bare)
