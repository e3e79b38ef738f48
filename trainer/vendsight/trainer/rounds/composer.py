"""Whole scenes from crops: a detector learns nothing from a crop alone, because background is most of the lesson."""

import numpy as np

from vendsight.core.arrays import Image, Size
from vendsight.trainer.rounds.pieces import FieldPiece
from vendsight.trainer.scenes import weak
from vendsight.trainer.scenes.augment import Augmenter
from vendsight.trainer.scenes.canvas import Canvas, pose
from vendsight.trainer.scenes.scene import Scene
from vendsight.trainer.training.batches import Batch, covering

_BANK = 96  # backdrops for each input shape
_PATCHES = 14  # background crops at random places, and as many at their own
_REPLAYED = 0.35  # share of a batch that is base photographs


class FieldComposer:
    def __init__(self, pieces: list[FieldPiece], augmenter: Augmenter, seed: int) -> None:
        self._augmenter, self._seed = augmenter, seed
        self._pieces = pieces
        self._backgrounds = [item for item in pieces if item.piece.class_id is None]
        self.products = [item for item in pieces if item.piece.class_id is not None]
        self._bank: dict[tuple[Size, int], Image] = {}

    def shape(self, rng: np.random.Generator) -> Size:
        """A camera's input shape, as often as its samples occur."""
        return self._pieces[rng.integers(len(self._pieces))].input_wh

    def scene(self, rng: np.random.Generator, size_wh: Size) -> Scene:
        """For training: field products on field background, gaps filled with products from the base dataset."""
        canvas, crowd = Canvas(self._backdrop(rng, size_wh)), self._augmenter.library.crowd
        self._put_products(rng, canvas, int(rng.integers(crowd)), jitter=True)
        if len(self._augmenter.library.classes):
            self._augmenter.scatter(rng, canvas, int(rng.integers(1, crowd + 3)))
        return self._augmenter.lit(rng, canvas.scene())

    def plain_scene(self, rng: np.random.Generator, fill: bool) -> Scene:
        """For judging: every crop as the camera saw it."""
        canvas, crowd = Canvas(self._backdrop(rng, self.shape(rng))), self._augmenter.library.crowd
        self._put_products(rng, canvas, crowd + 1, jitter=False)
        if fill and len(self._augmenter.library.classes):
            self._augmenter.scatter(rng, canvas, crowd)
        return canvas.scene()

    def _put_products(self, rng: np.random.Generator, canvas: Canvas, count: int, jitter: bool) -> None:
        for number in rng.integers(len(self.products), size=count) if self.products else ():
            item = self.products[number]
            piece, centre = item.piece, _place_on(canvas, item)
            matrix = pose(piece.size, centre)
            if jitter:
                variants = self._augmenter.multiplier[piece.class_id]
                piece = weak.vary_piece(piece, int(rng.integers(variants)), int(number))
                if rng.random() < 0.5:
                    centre = rng.uniform(0.2, 0.8, 2) * canvas.size
                matrix = pose(
                    piece.size, centre, rng.uniform(0.85, 1.1), 180 * int(rng.integers(2)), rng.random() < 0.5
                )
            if canvas.has_room(piece, matrix):
                canvas.paste(piece, matrix)

    def _backdrop(self, rng: np.random.Generator, size_wh: Size) -> Image:
        key = size_wh, int(rng.integers(_BANK))
        if key not in self._bank:
            self._bank[key] = self._draw_backdrop(np.random.default_rng([self._seed, key[1]]), size_wh)
        return self._bank[key].copy()

    def _draw_backdrop(self, rng: np.random.Generator, size_wh: Size) -> Image:
        canvas = Canvas(self._augmenter.clutter.backdrop(rng, size_wh))
        for turn, number in enumerate(
            rng.integers(len(self._backgrounds), size=2 * _PATCHES) if self._backgrounds else ()
        ):
            item = self._backgrounds[number]
            if turn < _PATCHES:
                matrix = pose(
                    item.piece.size, rng.random(2) * size_wh, 1, 180 * int(rng.integers(2)), rng.random() < 0.5
                )
            else:
                matrix = pose(item.piece.size, _place_on(canvas, item))
            canvas.paste(item.piece, matrix)
        return canvas.image


def _place_on(canvas: Canvas, item: FieldPiece) -> np.ndarray:
    return item.centre_xy * np.divide(canvas.size, item.input_wh)


class RoundBatches:
    """Composed scenes beside replayed base photographs, without which the base scene is forgotten."""

    def __init__(self, composer: FieldComposer, augmenter: Augmenter, steps: int, batch: int, seed: int) -> None:
        self._composer, self._augmenter, self._steps, self._batch, self._seed = composer, augmenter, steps, batch, seed

    def __len__(self) -> int:
        return self._steps

    def __getitem__(self, number: int) -> Batch:
        rng, augmenter = np.random.default_rng([self._seed, number]), self._augmenter
        entries = rng.integers(len(augmenter.entries), size=round(self._batch * _REPLAYED)).tolist()
        sizes = [augmenter.library.input_sizes[augmenter.entries[entry][0]] for entry in entries]
        size = covering([self._composer.shape(rng), *sizes])
        replayed = [augmenter.scene(rng, entry, size) for entry in entries]
        return Batch.of(replayed + [self._composer.scene(rng, size) for _ in range(self._batch - len(entries))])
