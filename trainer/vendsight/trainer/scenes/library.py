"""A training split held at the detector's scale, with its products ready to cut out."""

import copy
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image, Size
from vendsight.core.letterbox import Letterbox
from vendsight.core.progress import Progress, silent
from vendsight.core.threads import map_ahead
from vendsight.trainer.datasets.dataset import Example
from vendsight.trainer.scenes import weak
from vendsight.trainer.scenes.bare import bare_shelf
from vendsight.trainer.scenes.canvas import Piece
from vendsight.trainer.scenes.cutout import cut_out
from vendsight.trainer.scenes.poses import Poses
from vendsight.trainer.scenes.scene import Scene

_CACHE_BYTES = 3 << 30  # beyond this, images are decoded each time that they are used
_CUTOUTS_KEPT = 10_000
_CUTOUTS_PER_CLASS = 200
_LEAST_SIDE = 6  # pixels, of a product that can be cut out
_CROWDED = 0.4  # of a box, shared with others: a neighbour cut out with a product would go unlabelled


@dataclass(frozen=True)
class Showing:
    """The box in which a pose is least hidden."""

    pose: int
    class_id: int
    image: int
    row: int
    crowding: float


class Library:
    def __init__(self, examples: Sequence[Example], imgsz: int, stride: int, progress: Progress = silent) -> None:
        self.examples, self.imgsz, self.stride = examples, imgsz, stride
        self.keeps_sharp = False  # of each cut-out, at the cost of decoding its photograph again
        self.input_sizes: list[Size] = []
        self.poses, self.pose_of = Poses(), list[Array]()  # the second for each image and box
        self._scenes: dict[int, Scene] = {}
        self._hidden: Collection[int] = ()
        best: dict[int, Showing] = {}
        held, sides = 0, []
        for index, scene in enumerate(map_ahead(self._load, range(len(examples)))):
            self.input_sizes.append(Letterbox.fit(scene.size, imgsz, stride).input_wh)
            if (held := held + scene.image.nbytes) <= _CACHE_BYTES:
                self._scenes[index] = scene
            self.pose_of.append(self.poses.number(scene))
            crowding = boxes.share_inside(scene.xyxy, scene.xyxy).sum(axis=1) - 1
            for row in np.flatnonzero((scene.xyxy[:, 2:] - scene.xyxy[:, :2]).min(axis=1) >= _LEAST_SIDE).tolist():
                pose = int(self.pose_of[-1][row])
                if pose not in best or crowding[row] < best[pose].crowding:
                    best[pose] = Showing(pose, int(scene.class_id[row]), index, row, float(crowding[row]))
            sides += np.sqrt(boxes.area(scene.xyxy)).tolist()
            progress("Reading images", index + 1, len(examples))
        self.showings = list(best.values())
        self.usual_side = float(np.median(sides)) if sides else imgsz / 4
        counts = [len(example.class_id) for example in examples]
        self.crowd = max(int(np.percentile(counts, 90)), 2)  # products in a full frame
        self._choose_cutouts()

    @cached_property
    def shelf(self) -> Image:
        """The photographs' shelf without its products; a blur of them all if the camera is not fixed."""
        first = self._photograph(0)
        return bare_shelf([first, *(scene for scene in self._scenes.values() if scene.size == first.size)])

    def without(self, poses: Collection[int]) -> "Library":
        """The same library with these poses painted over, so that a model can be measured on them."""
        rest = copy.copy(self)
        rest._hidden, rest.showings = poses, [showing for showing in self.showings if showing.pose not in poses]
        rest._choose_cutouts()
        return rest

    def scene(self, index: int) -> Scene:
        scene = self._photograph(index)
        if not (hidden := np.isin(self.pose_of[index], list(self._hidden))).any():
            return scene
        image, ignore = scene.image.copy(), np.zeros(scene.image.shape[:2], np.uint8)
        shelf = self.shelf if self.shelf.shape == image.shape else np.full_like(image, np.median(image, axis=(0, 1)))
        for place in map(boxes.region, scene.xyxy[hidden]):
            image[place], ignore[place] = shelf[place], 1
        shown = ~hidden & (boxes.share_inside(scene.xyxy, scene.xyxy[hidden]).sum(axis=1) < 0.6)
        return replace(scene, image=image, xyxy=scene.xyxy[shown], class_id=scene.class_id[shown], ignore=ignore)

    def product(self, rng: np.random.Generator, multiplier: Array) -> Piece:
        """A cut-out of any class, however rare in the photographs; weak classes come oftener, and varied."""
        odds = multiplier[self.classes].cumsum()
        class_id = int(self.classes[np.searchsorted(odds, rng.random() * odds[-1], side="right")])
        number = int(rng.integers(len(self._products[class_id])))
        return weak.vary_piece(self.cutout(class_id, number), int(rng.integers(multiplier[class_id])), number)

    def cutout(self, class_id: int, number: int) -> Piece:
        """Any number will do: they go round."""
        products = self._products[class_id]
        product = products[number % len(products)]
        if isinstance(product, Showing):
            showing, product = product, cut_out(self._photograph(product.image), product.row, self.shelf)
            products[number % len(products)] = product = replace(product, sharp=self._sharp(showing, product))
        return product

    def add_cutouts(self, pieces: Sequence[Piece]) -> None:
        """Products that come without a labelled photograph around them."""
        for piece in pieces:
            if piece.class_id is not None:
                self._products.setdefault(piece.class_id, []).append(piece)
        self.classes = np.array(list(self._products), np.int64)

    def _choose_cutouts(self) -> None:
        by_class = defaultdict(list)
        for showing in self.showings:
            by_class[showing.class_id].append(showing)
        quota = min(_CUTOUTS_PER_CLASS, _CUTOUTS_KEPT // max(len(by_class), 1) + 1)
        self._products: dict[int, list[Showing | Piece]] = {}  # each is cut out when it is first used
        for class_id, found in sorted(by_class.items()):
            clear = [showing for showing in found if showing.crowding < _CROWDED]
            found = clear if len(clear) >= quota // 10 else found
            self._products[class_id] = [*found[:: -(-len(found) // quota)]]
        self.classes = np.array(list(self._products), np.int64)  # those that can be cut out

    def _sharp(self, showing: Showing, piece: Piece) -> Array | None:
        if not self.keeps_sharp or max((scene := self.examples[showing.image].load()).size) <= self.imgsz:
            return None
        size = 2 * piece.size[0], 2 * piece.size[1]
        xyxy = boxes.scale(
            np.rint(self._photograph(showing.image).xyxy[showing.row]), self._photograph(showing.image).size, scene.size
        )
        image = cv2.resize(scene.image[boxes.region(xyxy)], size, interpolation=cv2.INTER_AREA)
        return np.dstack([image, cv2.resize(piece.bgra[..., 3], size)])

    def _photograph(self, index: int) -> Scene:
        return self._scenes.get(index) or self._load(index)

    def _load(self, index: int) -> Scene:
        return self.examples[index].load().shrunk(self.imgsz)
