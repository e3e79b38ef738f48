"""The scenes that versions are judged on, made of what no round trains on.

Samples are dealt into groups that share no product, so that the spread between groups measures the noise. A product
that the teacher named is never taken for truth: base validation's own products are pasted in instead.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from vendsight.core.arrays import Array, Image, Size
from vendsight.trainer.rounds.backdrops import cover, place_on
from vendsight.trainer.rounds.pieces import FieldPiece, Side
from vendsight.trainer.scenes.augment import Augmentation, Augmenter
from vendsight.trainer.scenes.canvas import Canvas, Piece, pose
from vendsight.trainer.scenes.library import Library
from vendsight.trainer.scenes.scene import Scene

_GROUPS, _SCENES_EACH = 10, 8
_SHOWINGS = 10  # of each photographed product
_MOST_FRAMES = _MOST_WITNESSES = 60
_CONFIDENT = 0.8


@dataclass(frozen=True)
class Trial:
    samples: int
    reviewed: list[list[Scene]]  # groups of products that people named, and audit frames
    filled: list[list[Scene]]  # groups of base validation's products on field background
    photographed: list[Scene]  # in each, the first product is from one of the operator's held-out photographs
    witnesses: list[Scene]  # what the detector saw confidently, and no person has spoken of

    def truths(self) -> list[Scene]:
        return [scene for group in (*self.reviewed, *self.filled, self.photographed) for scene in group]

    def renumbered(self, ids: Array) -> "Trial":
        """`ids` holds each class's new id."""

        def each(scenes: list[Scene]) -> list[Scene]:
            return [replace(scene, class_id=ids[scene.class_id]) for scene in scenes]

        reviewed, filled = ([each(group) for group in groups] for groups in (self.reviewed, self.filled))
        return Trial(self.samples, reviewed, filled, each(self.photographed), each(self.witnesses))


def build_trial(side: Side, photos: Sequence[Piece], library: Library, names: list[str], seed: int) -> Trial:
    rng = np.random.default_rng(seed)
    augmenter = Augmenter(library, Augmentation(scale=0), np.ones(len(names), int), seed)
    doubted = [item for item in side.pieces if item.stored.label.model_labelled and _is_confident(item)]
    backgrounds = [item for item in side.pieces if item.piece.class_id is None and item not in doubted]
    products = [
        item for item in side.pieces if item.piece.class_id is not None and not item.stored.label.model_labelled
    ]

    def canvas_for(item: FieldPiece | None, patches: Sequence[FieldPiece]) -> Canvas:
        shape = item.input_wh if item else library.input_sizes[rng.integers(len(library.input_sizes))]
        patches = [patch for patch in patches if item and patch.site == item.site] or patches
        return Canvas(cover(rng, _plain(item, shape), patches))

    def any_canvas(patches: Sequence[FieldPiece]) -> Canvas:
        sources = patches or side.pieces
        return canvas_for(sources[int(rng.integers(len(sources)))] if sources else None, patches)

    reviewed = []
    for group in _dealt(products):
        scenes = []
        for number in range(_SCENES_EACH):
            first = group[(number + rng.integers(len(group)) * (len(group) > _SCENES_EACH)) % len(group)]
            canvas = canvas_for(first, backgrounds)
            for item in (first, *(group[index] for index in rng.permutation(len(group))[: library.crowd])):
                _put_back(canvas, item, item.piece, insist=item is first and not len(canvas.scene().xyxy))
            scenes.append(canvas.scene())
        reviewed.append(scenes)
    frames = side.frames[-_MOST_FRAMES:]
    reviewed += [frames[start::_GROUPS] for start in range(min(len(frames), _GROUPS))]

    filled, patch_groups = [], _dealt(backgrounds) or [[]]
    for number in range(_GROUPS):
        patches, scenes = patch_groups[number % len(patch_groups)], []
        for _ in range(_SCENES_EACH):
            canvas = any_canvas(patches)
            augmenter.scatter(rng, canvas, library.crowd if len(library.classes) else 0)
            scenes.append(canvas.scene())
        filled.append(scenes)

    photographed = []
    for class_id in sorted({piece.class_id or 0 for piece in photos}):  # each in scenes of its own, so none is left out
        for _ in range(_SHOWINGS):
            canvas = any_canvas(backgrounds)
            augmenter.scatter(rng, canvas, 1, [piece for piece in photos if piece.class_id == class_id])
            if len(canvas.xyxy):
                augmenter.scatter(rng, canvas, library.crowd // 2 if len(library.classes) else 0)
                photographed.append(canvas.scene())

    witnesses = []
    for item in doubted[-_MOST_WITNESSES:]:
        if (name := item.stored.sample.detection.name) in names:
            canvas = canvas_for(item, backgrounds)
            _put_back(canvas, item, Piece(item.piece.bgra, item.piece.outline, names.index(name), rough=True), True)
            witnesses.append(canvas.scene())
    return Trial(len(side), reviewed, filled, photographed, witnesses)


def _is_confident(item: FieldPiece) -> bool:
    return item.stored.sample.detection.confidence >= _CONFIDENT


def _dealt(pieces: Sequence[FieldPiece]) -> list[list[FieldPiece]]:
    """Near-duplicates stay together."""
    families = defaultdict(list)
    for item in pieces:
        families[item.stored.device_id, item.stored.sample.family].append(item)
    listed = list(families.values())
    return [
        [item for family in listed[start::_GROUPS] for item in family] for start in range(min(len(listed), _GROUPS))
    ]


def _plain(item: FieldPiece | None, shape: Size) -> Image:
    """Not the drawn clutter of training, which would favour the candidate."""
    colour = cv2.mean(item.piece.bgra)[:3] if item else (128, 128, 128)
    return np.full((shape[1], shape[0], 3), colour, np.uint8)


def _put_back(canvas: Canvas, item: FieldPiece, piece: Piece, insist: bool) -> None:
    matrix = pose(piece.size, place_on(canvas, item))
    if insist or canvas.has_room(piece, matrix):
        canvas.paste(piece, matrix)
