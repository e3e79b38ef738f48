"""The shelf's use of a version's models: where products may be, what each is, and whether two are one."""

import time
import uuid
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.detections import Detections
from vendsight.core.detector import Detector
from vendsight.core.images import size_of
from vendsight.core.letterbox import Letterbox
from vendsight.core.light import in_light, without_haze
from vendsight.core.recognition.crop import Crop
from vendsight.core.recognition.palette import Palette
from vendsight.core.recognition.patches import Patches
from vendsight.core.recognition.recogniser import Recogniser
from vendsight.core.recognition.silhouette import silhouette
from vendsight.edge.shelf.memory import Item
from vendsight.edge.shelf.names import Name

FAINT = 0.08  # the least confidence that is worth a look
_CLEARLY_BETTER = 1.1
_MOST_FOR_LIGHT = 12  # products, by whose colours the light is chosen
_SAME_BOX = 0.7  # IoU
SURELY_THERE = 0.5  # the detector's confidence, for a box that needs no other evidence
SURELY_A_PRODUCT = 0.75  # and for one that may lie beyond the shelf
_MAP_SIDES = 384, 960  # pictures are compared at the detector's scale, within these
_RIVAL = "\n"  # for a runner-up, of which the detector gives only the score; no product's name holds a line break


@dataclass(frozen=True, eq=False)
class Look:
    """A frame, in the light that the models know best, with what the detector proposes in it."""

    image: Image
    found: Detections

    @property
    def merit(self) -> float:
        return float((self.found.confidence**2).sum())

    def row_of(self, xyxy: Array) -> int | None:
        overlap = boxes.iou(xyxy[None], self.found.xyxy)[0]
        return int(overlap.argmax()) if overlap.max(initial=0) >= _SAME_BOX else None


class Observer:
    def __init__(self, detector: Detector, recogniser: Recogniser | None) -> None:
        self.detector, self._recogniser = detector, recogniser
        self.key, self.certainty = detector.bundle.sha256, detector.manifest.certainty
        self.detect_ms = 0.0
        self._described: WeakKeyDictionary[Crop, Patches] = WeakKeyDictionary()

    def shrink(self, frame: Image) -> Image:
        side = min(int(np.clip(self.detector.manifest.imgsz, *_MAP_SIDES)), max(frame.shape))
        size = Letterbox.fit(size_of(frame), side, 1).scaled_wh
        while frame.shape[1] >= 2 * size[0] and frame.shape[0] >= 2 * size[1]:  # halving has a fast path in OpenCV
            frame = cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return cv2.resize(frame, size, interpolation=cv2.INTER_AREA)

    def look(self, frame: Image) -> Look:
        """A frame in other light than training's is also tried in training's. Each model takes the one that it knows.

        The detector is trained to disregard light, so its choice says little about which colours are the true ones.
        """
        began = time.perf_counter()
        best, usual = Look(frame, self.detector.objects(frame, FAINT)), self.detector.manifest.light
        self.detect_ms += (1000 * (time.perf_counter() - began) - self.detect_ms) * (0.2 if self.detect_ms else 1)
        images = [frame]
        for relight, lead in ((in_light, 1), (without_haze, _CLEARLY_BETTER)) if usual else ():
            if (image := relight(frame, np.array(usual))) is not None:
                look = Look(image, self.detector.objects(image, FAINT))
                best = look if look.merit > lead * best.merit else best
                images.append(image)
        xyxy = best.found.xyxy[best.found.confidence >= SURELY_THERE][:_MOST_FOR_LIGHT]
        if (recogniser := self._recogniser) is None or len(images) == 1 or not len(xyxy):
            return best
        return Look(max(images, key=lambda image: recogniser.familiarity(image, xyxy)), best.found)

    def sighting(
        self, look: Look, xyxy: Array, row: int | None, neighbours_xyxy: Array, within: Array | None = None
    ) -> Item:
        """What lies in a box, as a new item. `row` is the detection of it, if there is one.

        `within` is a mask over the box, outside which none of it shows.
        """
        mask = silhouette(look.image, xyxy, neighbours_xyxy)
        if within is not None:
            inside = mask * cv2.resize(within.astype(np.uint8), size_of(mask), interpolation=cv2.INTER_NEAREST)
            mask = inside if inside.sum() > 0.4 * mask.sum() else mask
        return self._item(look, xyxy, row, mask)

    def resighting(self, look: Look, item: Item) -> Item:
        """Of an item that lies just where it did."""
        return self._item(look, item.xyxy, look.row_of(item.xyxy), item.views[-1].mask)

    def votes(self, look: Look, row: int | None) -> Name:
        votes = {}
        if row is not None:
            confidence = float(look.found.confidence[row])
            votes[self.detector.names[look.found.class_id[row]]] = confidence
            if (rival := confidence - float(look.found.margin[row])) >= FAINT:
                votes[_RIVAL] = rival
        return Name(votes=votes)

    def recognise(self, crop: Crop) -> Name:
        return Name(self._recogniser.scores(crop, self._describe(crop))) if self._recogniser else Name()

    def resemblance(self, first: Crop, second: Crop) -> tuple[float, float]:
        """In colour and in print, on the gallery's scale."""
        colour = float(first.palette.likeness(Palette.stack([second.palette]))[0])
        if self._recogniser:
            return colour, float(self._describe(first).likeness(self._describe(second)[None])[0])
        own, other = _print_of(first), _print_of(second)
        turns = (np.ascontiguousarray(np.rot90(other, quarters)[4:-4, 4:-4]) for quarters in range(4))
        return colour, 0.7 * max(float(cv2.matchTemplate(own, turn, cv2.TM_CCOEFF_NORMED).max()) for turn in turns)

    def _item(self, look: Look, xyxy: Array, row: int | None, mask: Array) -> Item:
        crop = Crop.cut(look.image, xyxy, mask)
        return Item(uuid.uuid4().hex, xyxy, (crop,), self.votes(look, row).with_view(self.recognise(crop)))

    def _describe(self, crop: Crop) -> Patches:
        assert self._recogniser
        if crop not in self._described:
            self._described[crop] = self._recogniser.describe(crop)
        return self._described[crop]


def _print_of(crop: Crop) -> Array:
    """With no recogniser: the crop's spots and letters. Its plain stripes are left out, as any card could have them."""
    grey = cv2.resize(cv2.cvtColor(crop.image, cv2.COLOR_BGR2GRAY), (32, 32), interpolation=cv2.INTER_AREA)
    detail = grey.astype(np.float32) - cv2.blur(grey, (9, 1))
    return detail - cv2.blur(detail, (1, 9))
