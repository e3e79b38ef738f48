"""Recent scenes, and what the cabinet knows of them apart from any detector. No I/O."""

import threading
from collections import deque
from dataclasses import dataclass, field

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.detections import Detections
from vendsight.core.images import size_of
from vendsight.edge.shelf.keeper import Update
from vendsight.edge.shelf.memory import boxes_of
from vendsight.edge.shelf.names import Name
from vendsight.edge.shelf.pixels.bare import Bare
from vendsight.edge.shelf.pixels.difference import Picture
from vendsight.edge.shelf.pixels.masks import covered, share_of, whole_pixels

SAME_OBJECT = 0.3  # IoU
_SCENES = 24
_PART = 0.6  # of a box, inside a more confident one
_STANDS_OUT = 0.3  # of a box's middle, unlike the shelf
_LEAST_SHELF = 0.2  # of a picture, to tell what the shelf looks like
_AT_HOME = 0.8  # of a scene's objects, surely named


@dataclass(frozen=True, eq=False)
class Exhibit:
    """At the detector's scale."""

    image: Image
    xyxy: Array = field(default_factory=lambda: np.zeros((0, 4)))  # of the objects that show
    names: dict[str, Name] = field(default_factory=dict)  # of the same, by id

    def count_real(self, found: Detections, glimpses_xyxy: Array) -> int:
        """The detections that are each of something: a remembered or glimpsed object, or what is unlike the shelf."""
        xyxy = found.xyxy[np.argsort(-found.confidence)]
        xyxy = xyxy[np.tril(boxes.share_inside(xyxy, xyxy), -1).max(axis=1, initial=0) < _PART]
        is_refuted = np.array([name.source == "reviewed" and not name.sure for name in self.names.values()], bool)
        xyxy = xyxy[boxes.iou(xyxy, self.xyxy[is_refuted]).max(axis=1, initial=0) < SAME_OBJECT]
        known = np.vstack([self.xyxy, glimpses_xyxy])
        is_real = boxes.iou(xyxy, known).max(axis=1, initial=0) >= SAME_OBJECT
        if (
            not is_real.all()
            and (clear := ~covered(self.image.shape[:2], np.vstack([known, xyxy]))).mean() > _LEAST_SHELF
        ):
            picture = Picture(self.image.astype(np.float32))
            things = Bare.unknown(picture.image).things_on(picture, clear)
            is_real |= np.array([share_of(things, box) for box in whole_pixels(xyxy, size_of(things))]) >= _STANDS_OUT
        return int(is_real.sum())

    def trusted(self, objects: int) -> list[tuple[str, str, Array]]:
        """The id, name and box of each object whose name a person, a restock or the recogniser has backed.

        The detector's word alone counts only if it is sure of nearly all the `objects` here. In a scene that is strange
        to it, what it is sure of is often wrong.
        """
        sure = [(key, name, box) for (key, name), box in zip(self.names.items(), self.xyxy, strict=True) if name.sure]
        is_at_home = len(sure) >= _AT_HOME * max(len(self.names), objects)
        return [
            (key, name.sure, box) for key, name, box in sure if is_at_home or name.source != "seen" or name.likeness
        ]


class RecentScenes:
    """In memory only, so that a comparison need not wait for customers."""

    def __init__(self) -> None:
        self._scenes: deque[tuple[int, Exhibit]] = deque(maxlen=_SCENES)
        self._lock, self._count = threading.Lock(), 0

    def follow(self, update: Update) -> None:
        for camera, scene in update.scenes.items():
            size, shown = (
                size_of(scene.frame.image),
                [item for item in update.step.after[camera].items if not item.hidden],
            )
            image = update.serving.detector.letterbox(size).shrink(scene.frame.image)
            self.add(Exhibit(image, boxes.scale(boxes_of(shown), size, size_of(image)), {i.id: i.name for i in shown}))

    def add(self, exhibit: Exhibit) -> None:
        with self._lock:
            self._count += 1
            self._scenes.append((self._count, exhibit))

    def after(self, number: int) -> list[tuple[int, Exhibit]]:
        with self._lock:
            return [scene for scene in self._scenes if scene[0] > number]
