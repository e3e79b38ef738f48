"""Training scenes made from a library: moved photographs, mosaics, and cut-outs on clutter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from vendsight.core.arrays import Array, Image, Size
from vendsight.core.images import size_of
from vendsight.core.letterbox import GREY
from vendsight.trainer.scenes import handling, lighting, weak
from vendsight.trainer.scenes.canvas import Canvas, Piece, pose
from vendsight.trainer.scenes.clutter import Clutter
from vendsight.trainer.scenes.crowd import add_to_crowd
from vendsight.trainer.scenes.library import Library
from vendsight.trainer.scenes.scene import Scene

_TRIES = 6  # places tried for each product
_MOST_IN_CROWD = 60


@dataclass(frozen=True)
class Augmentation:
    compose: float = 0  # share of scenes composed from cut-outs
    crowded: bool = False  # composed scenes are packed tight, mostly on the bare shelf, and seen askew
    mosaic: float = 0
    mixup: float = 0
    scale: float = 0.25  # sizes vary by this share, each way
    shift: float = 0.1
    turns: bool = False  # products may lie any way round
    hsv: tuple[float, float, float] | None = None  # Ultralytics' colour jitter
    relight: float = 0
    handled: float = 0  # share of scenes with a hand, and of cut-outs that lie askew; a third as many are moving


class Augmenter:
    def __init__(self, library: Library, augmentation: Augmentation, multiplier: Array, seed: int) -> None:
        self.library, self.augmentation, self.multiplier = library, augmentation, multiplier
        self.entries = weak.entries([example.class_id for example in library.examples], multiplier)
        self.clutter = Clutter(library, seed)

    def scene(self, rng: np.random.Generator, entry: int, size_wh: Size, plain: bool = False) -> Scene:
        """`plain` leaves out mosaic and mixup, as the last epochs of some recipes do."""
        settings = self.augmentation
        if rng.random() < settings.compose and len(self.library.classes):
            scene = self._crowded(rng, entry, size_wh) if settings.crowded else self._scattered(rng, size_wh)
        elif not plain and rng.random() < settings.mosaic:
            scene = self._mosaic(rng, entry, size_wh)
            if rng.random() < settings.mixup:
                scene = _mixup(
                    scene, self._mosaic(rng, int(rng.integers(len(self.entries))), size_wh), rng.beta(32, 32)
                )
        else:
            scene = self.moved(rng, self._photograph(entry), size_wh)
        return self.lit(rng, scene)

    def lit(self, rng: np.random.Generator, scene: Scene) -> Scene:
        settings = self.augmentation
        if settings.handled and rng.random() < settings.handled:
            scene = handling.reach_in(rng, scene)
        image = scene.image
        if settings.hsv:
            image = lighting.shift_hsv(image, rng, *settings.hsv)
        if settings.relight:
            image = lighting.relight(image, rng, settings.relight)
        return replace(scene, image=image)

    def scatter(self, rng: np.random.Generator, canvas: Canvas, count: int, among: Sequence[Piece] = ()) -> None:
        """Put up to `count` cut-outs, the library's unless others are given, where there is room."""
        zoom, handled = self._zoom(rng), self.augmentation.handled
        for _ in range(count):
            piece = among[int(rng.integers(len(among)))] if among else self.library.product(rng, self.multiplier)
            degrees = self._turn(rng, quarters=True)
            if self.augmentation.turns and len(piece.outline) > 4:  # only an outline tells a tilted product's box
                degrees += rng.uniform(-45, 45) if handled and rng.random() < handled else rng.normal(0, 6)
            if handled and rng.random() < handled / 3:
                piece = handling.smear(rng, piece)
            scale, mirror = zoom * rng.uniform(0.92, 1.08), rng.random() < 0.5
            for _ in range(_TRIES):
                matrix = pose(piece.size, rng.uniform(0.1, 0.9, 2) * canvas.size, scale, degrees, mirror)
                if canvas.has_room(piece, matrix):
                    canvas.paste(piece, matrix)
                    break

    def _scattered(self, rng: np.random.Generator, size_wh: Size) -> Scene:
        canvas = Canvas(self.clutter.backdrop(rng, size_wh))
        self.scatter(rng, canvas, int(rng.integers(self.library.crowd // 2, self.library.crowd + 4)))
        return canvas.scene()

    def _crowded(self, rng: np.random.Generator, entry: int, size_wh: Size) -> Scene:
        library, kind = self.library, rng.random()
        if kind < 0.2:
            canvas = Canvas.over(self.moved(rng, self._photograph(entry), size_wh))
        elif kind < 0.65:
            canvas = Canvas(_reframed(rng, library.shelf, size_wh))
        else:
            canvas = Canvas(self.clutter.backdrop(rng, size_wh))
        zoom, room = self._zoom(rng), np.prod(size_wh) / library.usual_side**2
        for _ in range(min(int(room * rng.uniform(0.22, 0.55) / zoom**2) + 1, _MOST_IN_CROWD)):
            add_to_crowd(rng, canvas, library.product(rng, self.multiplier), zoom, library.usual_side)
        return canvas.scene()

    def _photograph(self, entry: int) -> Scene:
        index, variant = self.entries[entry]
        scene = self.library.scene(index)
        return replace(scene, image=weak.vary(scene.image, variant, index))

    def moved(self, rng: np.random.Generator, scene: Scene, size_wh: Size) -> Scene:
        canvas = _grey(size_wh)
        centre = (0.5 + self.augmentation.shift * rng.uniform(-1, 1, 2)) * size_wh
        matrix = pose(scene.size, centre, self._zoom(rng), self._turn(rng, quarters=False), rng.random() < 0.5)
        canvas.lay(scene, matrix, np.array([0, 0, *size_wh]))
        return canvas.scene()

    def _mosaic(self, rng: np.random.Generator, entry: int, size_wh: Size) -> Scene:
        canvas, zoom = _grey(size_wh), self._zoom(rng)
        meeting = np.rint(rng.random(2) * size_wh)
        for side, other in zip(
            [(0, 0), (0, 1), (1, 0), (1, 1)], [entry, *rng.integers(len(self.entries), size=3)], strict=True
        ):
            scene, edge = self._photograph(int(other)), np.multiply(side, size_wh)
            centre = meeting + (np.array(side) - 0.5) * scene.size * zoom
            window = np.concatenate([np.minimum(meeting, edge), np.maximum(meeting, edge)])
            canvas.lay(scene, pose(scene.size, centre, zoom, mirror=rng.random() < 0.5), window)
        return canvas.scene()

    def _zoom(self, rng: np.random.Generator) -> float:
        return 1 + self.augmentation.scale * rng.uniform(-1, 1)

    def _turn(self, rng: np.random.Generator, quarters: bool) -> float:
        if not self.augmentation.turns or (self.augmentation.crowded and rng.random() < 0.6):
            return 0
        return 180 * int(rng.integers(2)) + (90 if quarters and rng.random() < 0.25 else 0)


def _reframed(rng: np.random.Generator, image: Image, size_wh: Size) -> Image:
    centre = np.multiply(size_wh, rng.uniform(0.35, 0.65, 2))
    matrix = pose(size_of(image), centre, rng.uniform(0.8, 1.4), rng.normal(0, 5), rng.random() < 0.5)
    return cv2.warpAffine(image, matrix, size_wh, borderMode=cv2.BORDER_REFLECT)


def _grey(size_wh: Size) -> Canvas:
    return Canvas(np.full((size_wh[1], size_wh[0], 3), GREY, np.uint8))


def _mixup(first: Scene, second: Scene, share: float) -> Scene:
    image = cv2.addWeighted(first.image, share, second.image, 1 - share, 0)
    return Scene(image, np.vstack([first.xyxy, second.xyxy]), np.concatenate([first.class_id, second.class_id]))
