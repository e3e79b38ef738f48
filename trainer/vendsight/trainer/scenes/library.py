"""A training split held at the detector's scale, with its products ready to cut out."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Size
from vendsight.core.letterbox import Letterbox
from vendsight.core.progress import Progress, silent
from vendsight.core.threads import map_ahead
from vendsight.trainer.datasets.dataset import Example
from vendsight.trainer.scenes import weak
from vendsight.trainer.scenes.canvas import Piece
from vendsight.trainer.scenes.cutout import cut_out
from vendsight.trainer.scenes.scene import Scene

_CACHE_BYTES = 3 << 30  # beyond this, images are decoded each time that they are used
_CUTOUTS_KEPT = 10_000
_CUTOUTS_PER_CLASS = 200


class Library:
    def __init__(self, examples: Sequence[Example], imgsz: int, stride: int, progress: Progress = silent) -> None:
        self.examples, self.imgsz, self.stride = examples, imgsz, stride
        self.input_sizes: list[Size] = []
        self._scenes: dict[int, Scene] = {}
        clear: dict[int, list[tuple[int, int]]] = defaultdict(list)
        crowded: dict[int, list[tuple[int, int]]] = defaultdict(list)
        held = 0
        for index, scene in enumerate(map_ahead(self._load, range(len(examples)))):
            self.input_sizes.append(Letterbox.fit(scene.size, imgsz, stride).input_wh)
            if (held := held + scene.image.nbytes) <= _CACHE_BYTES:
                self._scenes[index] = scene
            is_clear = _stands_clear(scene)
            for row in np.flatnonzero((scene.xyxy[:, 2:] - scene.xyxy[:, :2]).min(axis=1) >= 6):
                (clear if is_clear[row] else crowded)[int(scene.class_id[row])].append((index, int(row)))
            progress("Reading images", index + 1, len(examples))
        places = crowded | clear
        quota = min(_CUTOUTS_PER_CLASS, _CUTOUTS_KEPT // max(len(places), 1) + 1)
        # Each is the number of an image and a row of it, until it is first cut out.
        self._products: dict[int, list[tuple[int, int] | Piece]] = {
            key: [*found[:: -(-len(found) // quota)]] for key, found in sorted(places.items())
        }
        self.classes = np.array(list(self._products), np.int64)  # those that can be cut out
        counts = [len(example.class_id) for example in examples]
        self.crowd = max(int(np.percentile(counts, 90)), 2)  # products in a full frame

    def scene(self, index: int) -> Scene:
        return self._scenes.get(index) or self._load(index)

    def product(self, rng: np.random.Generator, multiplier: Array) -> Piece:
        """A cut-out of any class, however rare in the photographs; weak classes come oftener, and varied."""
        odds = multiplier[self.classes].cumsum()
        class_id = int(self.classes[np.searchsorted(odds, rng.random() * odds[-1], side="right")])
        number = int(rng.integers(len(self._products[class_id])))
        return weak.vary_piece(self.cutout(class_id, number), int(rng.integers(multiplier[class_id])), number)

    def cutout(self, class_id: int, number: int) -> Piece:
        """Any number will do: they go round."""
        places = self._products[class_id]
        place = places[number % len(places)]
        if isinstance(place, tuple):
            place = places[number % len(places)] = cut_out(self.scene(place[0]), place[1])
        return place

    def add_cutouts(self, pieces: Sequence[Piece]) -> None:
        """Products that come without a labelled photograph around them."""
        for piece in pieces:
            if piece.class_id is not None:
                self._products.setdefault(piece.class_id, []).append(piece)
        self.classes = np.array(list(self._products), np.int64)

    def _load(self, index: int) -> Scene:
        return self.examples[index].load().shrunk(self.imgsz)


def _stands_clear(scene: Scene) -> Array:
    """Which products share little of their box with others: a neighbour cut out with one would go unlabelled."""
    shares = boxes.share_inside(scene.xyxy, scene.xyxy)
    np.fill_diagonal(shares, 0)
    return (shares.sum(axis=1) < 0.15) & (shares.max(axis=0, initial=0) < 0.3)
