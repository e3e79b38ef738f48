"""Whole scenes from crops: a detector learns nothing from a crop alone, because background is most of the lesson."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from vendsight.core.arrays import Image, Size
from vendsight.trainer.rounds.backdrops import cover, place_on
from vendsight.trainer.rounds.pieces import FieldPiece, Side
from vendsight.trainer.scenes import weak
from vendsight.trainer.scenes.augment import Augmenter
from vendsight.trainer.scenes.canvas import Canvas, Piece, pose
from vendsight.trainer.scenes.scene import Scene
from vendsight.trainer.training.batches import Batch, covering

_BACKDROPS = 96  # for each site
_BACKDROPS_KEPT = 400
_REPLAYED = 0.3, 0.55  # share of a batch that is base photographs: at first, and in the last quarter
_BORROWED = 0.3  # share of a scene's field products that come from any cabinet
_WITH_PHOTO = 0.35  # share of scenes that show a product known only from photographs; more if there are several


class RoundBatches:
    """Composed scenes beside replayed base photographs, without which the base scene is forgotten.

    A batch has one camera shape, and a scene one cabinet's background. Cabinets are drawn by the square root of their
    sample counts, so that a busy one does not drown the rest.
    """

    def __init__(
        self, side: Side, photos: Sequence[Piece], augmenter: Augmenter, steps: int, batch: int, seed: int
    ) -> None:
        self._frames, self._photos, self._augmenter = side.frames, photos, augmenter
        self._steps, self._batch, self._seed = steps, batch, seed
        self._photos_a_scene = _WITH_PHOTO * np.sqrt(len({piece.class_id for piece in photos}))
        sites = defaultdict(list)
        for item in side.pieces:
            sites[item.site].append(item)
        self._shapes = [shape for _, shape in sites] or augmenter.library.input_sizes[:1]
        self._odds = np.sqrt([len(items) for items in sites.values()] or [1])
        by_site = list(sites.values()) or [[]]
        self._products = [[item for item in items if item.piece.class_id is not None] for items in by_site]
        self._backgrounds = [[item for item in items if item.piece.class_id is None] for items in by_site]
        self._backdrop = lru_cache(_BACKDROPS_KEPT)(self._draw_backdrop)

    def __len__(self) -> int:
        return self._steps

    def __getitem__(self, number: int) -> Batch:
        rng, augmenter = np.random.default_rng([self._seed, number]), self._augmenter
        replayed = round(self._batch * _REPLAYED[4 * number >= 3 * self._steps])
        entries = rng.integers(len(augmenter.entries), size=replayed).tolist()
        sizes = [augmenter.library.input_sizes[augmenter.entries[entry][0]] for entry in entries]
        shape = self._shapes[self._site(rng)]
        size = covering([shape, *sizes])
        scenes = [self._with_photo(rng, augmenter.scene(rng, entry, size)) for entry in entries]
        frames = [frame for frame in self._frames if frame.size == shape or not rng.integers(4)]
        for index in rng.permutation(len(frames))[: min(len(frames) // 4 + 1, self._batch // 4)]:
            scenes.append(augmenter.lit(rng, augmenter.moved(rng, frames[index], size)))
        while len(scenes) < self._batch:
            scenes.append(self._scene(rng, self._site(rng, shape), size))
        return Batch.of(scenes)

    def _site(self, rng: np.random.Generator, shape: Size | None = None) -> int:
        odds = (self._odds * [shape in (None, own) for own in self._shapes] if shape else self._odds).cumsum()
        return int(np.searchsorted(odds, rng.random() * odds[-1], side="right"))

    def _scene(self, rng: np.random.Generator, site: int, size_wh: Size) -> Scene:
        """Field products on field background, gaps filled with products from the base dataset."""
        augmenter, crowd = self._augmenter, self._augmenter.library.crowd
        canvas = Canvas(self._backdrop(site, size_wh, int(rng.integers(_BACKDROPS))).copy())
        for _ in range(rng.integers(crowd)):
            source = self._site(rng) if rng.random() < _BORROWED or not self._products[site] else site
            if products := self._products[source]:
                self._put(rng, canvas, products[rng.integers(len(products))], at_home=source == site)
        if self._photos:
            augmenter.scatter(rng, canvas, self._photo_count(rng), self._photos)
        if len(augmenter.library.classes):
            augmenter.scatter(rng, canvas, int(rng.integers(1, crowd + 3)))
        return augmenter.lit(rng, canvas.scene())

    def _put(self, rng: np.random.Generator, canvas: Canvas, item: FieldPiece, at_home: bool) -> None:
        variant = int(rng.integers(self._augmenter.multiplier[item.piece.class_id]))
        piece = weak.vary_piece(item.piece, variant, item.stored.number)
        centre = place_on(canvas, item) if at_home and rng.random() < 0.6 else rng.uniform(0.2, 0.8, 2) * canvas.size
        matrix = pose(piece.size, centre, rng.uniform(0.85, 1.1), 180 * int(rng.integers(2)), rng.random() < 0.5)
        if canvas.has_room(piece, matrix):
            canvas.paste(piece, matrix)

    def _with_photo(self, rng: np.random.Generator, scene: Scene) -> Scene:
        """Or a product known only from photographs would never be seen on the base's shelf."""
        if not (count := self._photo_count(rng)):
            return scene
        canvas = Canvas.over(scene)
        self._augmenter.scatter(rng, canvas, count, self._photos)
        return canvas.scene()

    def _photo_count(self, rng: np.random.Generator) -> int:
        return int(self._photos_a_scene + rng.random()) if self._photos else 0

    def _draw_backdrop(self, site: int, size_wh: Size, number: int) -> Image:
        rng = np.random.default_rng([self._seed, site, number])
        return cover(rng, self._augmenter.clutter.backdrop(rng, size_wh), self._backgrounds[site])
