"""What the sampler remembers of a camera's view: objects that it has seen, and how each place usually looks. No I/O."""

from collections import deque
from dataclasses import dataclass

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.images import size_of

_REMEMBERED = 1000
_SAME_PLACE, _NEAR_PLACE = 0.7, 0.5  # IoU
_SAME_LOOK = 20  # grey levels, in every cell of an 8×8 thumbnail
_NEAR_LOOK = 16  # grey levels, in the average cell
_SCENES = 30
_GRID = 48


@dataclass(eq=False)
class Sighting:
    """An object at a place. Places are fractions of the frame, so that they outlast a change of model."""

    place: Array
    look: Image
    name: str
    family: int | None = None  # set once it, or a near-duplicate, has been sampled
    sent: bool = False
    arrived: bool = False


class Sightings:
    def __init__(self, known: list[Sighting]) -> None:
        self._known = deque(known, maxlen=_REMEMBERED)

    def recall(self, image: Image, place: Array) -> tuple[Sighting | None, Sighting | None]:
        """The earlier sighting that looks the same, and the earliest that looks much the same."""
        same, near = None, []
        overlaps = boxes.iou(place[None], np.array([item.place for item in self._known]).reshape(-1, 4))[0]
        for index in np.flatnonzero(overlaps > _NEAR_PLACE):
            earlier = self._known[index]
            difference = cv2.absdiff(thumbnail(image, earlier.place), earlier.look)
            if overlaps[index] > _SAME_PLACE and difference.max() <= _SAME_LOOK:
                same = same if same and same.sent else earlier
            if difference.mean() <= _NEAR_LOOK:
                near.append(earlier)
        if same:  # what still sits on the shelf must not be forgotten
            self._known.remove(same)
            self._known.append(same)
        return same, min(near, key=lambda item: np.inf if item.family is None else item.family, default=None)

    def add(self, sighting: Sighting) -> None:
        self._known.append(sighting)


class UsualView:
    """Recent settled scenes, without the products that were confidently seen in them."""

    def __init__(self) -> None:
        self._scenes: deque[tuple[Array, Array]] = deque(maxlen=_SCENES)

    def record(self, image: Image, covered_places: Array) -> None:
        bare = np.ones((_GRID, _GRID), bool)
        for place in covered_places:
            bare[boxes.region(place * _GRID)] = False
        self._scenes.append((_coarse(image), bare))

    def has_arrived(self, image: Image, place: Array) -> bool:
        """Whether this place, whenever it was bare, mostly looked otherwise, or has only ever held products."""
        cells = boxes.region(place * _GRID + [-0.5, -0.5, 0.5, 0.5])
        now = _coarse(image)[cells]
        unlike = [
            (np.abs(scene[cells] - now).max(axis=2) > 2 * _SAME_LOOK)[bare[cells]].mean() > 0.4
            for scene, bare in self._scenes
            if bare[cells].mean() > 0.7
        ]
        return bool(np.mean(unlike) > 0.5 if unlike else self._scenes)


def thumbnail(image: Image, place: Array) -> Image:
    xyxy = place * np.tile(size_of(image), 2)
    patch = image[boxes.region(np.concatenate([np.floor(xyxy[:2]), np.ceil(xyxy[2:])]))]
    return cv2.resize(patch, (8, 8), interpolation=cv2.INTER_AREA)


def _coarse(image: Image) -> Array:
    return cv2.resize(image, (_GRID, _GRID), interpolation=cv2.INTER_AREA).astype(np.int16)
