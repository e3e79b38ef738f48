"""Choosing the views that a gallery holds, and describing them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.progress import Progress, silent
from vendsight.core.recognition.crop import Crop
from vendsight.core.recognition.gallery import Gallery
from vendsight.core.recognition.palette import Palette
from vendsight.core.recognition.patches import Patches
from vendsight.core.recognition.recogniser import Encoder, Recogniser
from vendsight.core.recognition.silhouette import silhouette
from vendsight.trainer.scenes.library import Library, Showing
from vendsight.trainer.scenes.scene import Scene

_VIEWS_EACH, _LEAST_EACH = 8, 3
_VIEWS_IN_ALL = 800  # each takes a tenth of a megabyte, on every cabinet
_DIMENSIONS = 128
_WHITENING = 0.4  # 0.5 would make all directions equal, the noisy ones too
_CROPS_FOR_AXES = 200


@dataclass(frozen=True, eq=False)
class View:
    name: str
    crop: Crop
    place: Array  # its box, as fractions of the frame

    @classmethod
    def of(cls, scene: Scene, row: int, name: str) -> "View":
        xyxy = scene.xyxy[row]
        mask = silhouette(scene.image, xyxy, np.delete(scene.xyxy, row, axis=0))
        return cls(name, Crop.cut(scene.image, xyxy, mask), boxes.scale(xyxy, scene.size, (1, 1)))


def views_in(library: Library, names: Sequence[str], progress: Progress = silent) -> list[View]:
    """For each product a few poses that are unlike one another, at the camera's resolution."""
    by_class, by_image = defaultdict(list), defaultdict(list)
    for showing in sorted(library.showings, key=lambda showing: showing.crowding):
        by_class[showing.class_id].append(showing)
    each = int(np.clip(_VIEWS_IN_ALL // len(by_class), _LEAST_EACH, _VIEWS_EACH))
    for showings in by_class.values():
        del showings[4 * each :]
        for showing in showings:
            by_image[showing.image].append(showing)
    views: dict[Showing, View] = {}
    for done, (image, showings) in enumerate(sorted(by_image.items()), 1):
        scene = library.examples[image].load()
        views |= {showing: View.of(scene, showing.row, names[showing.class_id]) for showing in showings}
        progress("Cutting out views", done, len(by_image))
    return [
        view
        for _, showings in sorted(by_class.items())
        for view in most_varied([views[showing] for showing in showings], each)
    ]


def most_varied(views: Sequence[View], count: int = _VIEWS_EACH) -> list[View]:
    """The first, and then each time the one whose colours are furthest from all that are chosen."""
    if not views:
        return []
    colours = np.stack([view.crop.palette.smooth for view in views])
    chosen = [0]
    while len(chosen) < min(len(views), count):
        nearest = (colours @ colours[chosen].T).max(axis=1)
        nearest[chosen] = np.inf
        chosen.append(int(nearest.argmin()))
    return [views[index] for index in chosen]


def new_gallery(encoder: Encoder, views: Sequence[View], progress: Progress = silent) -> Gallery:
    sample = [view.crop for view in views[:: len(views) // _CROPS_FOR_AXES + 1]]
    tokens = []
    for crop in sample:
        embedding = encoder(crop)
        tokens.append(embedding[Patches.of(crop, embedding).cover >= 0.5])
    stacked = np.vstack(tokens)
    spreads, directions = np.linalg.eigh(np.cov(stacked.T))
    axes = directions[:, -_DIMENSIONS:] / np.maximum(spreads[-_DIMENSIONS:], 1e-3 * spreads[-1]) ** _WHITENING
    nothing = np.zeros(0)
    empty = Gallery(
        stacked.mean(axis=0),
        axes.astype(np.float32),
        np.zeros(0, str),
        Patches(nothing, nothing, nothing),
        Palette(nothing, nothing, nothing),
    )
    return with_views(Recogniser(encoder, empty), views, progress)


def with_views(recogniser: Recogniser, views: Sequence[View], progress: Progress = silent) -> Gallery:
    """The recogniser's gallery, and after it these views."""
    old, described = recogniser.gallery, []
    if not views:
        return old
    for done, view in enumerate(views, 1):
        described.append([recogniser.describe(view.crop.turned(quarters)) for quarters in range(4)])
        progress("Describing views", done, len(views))
    parts = [
        np.array([*known, *([vars(turn)[key] for turn in turns] for turns in described)])
        for key, known in vars(old.patches).items()
    ]
    palettes = Palette.stack([old.palettes] * bool(len(old.names)) + [view.crop.palette for view in views])
    return Gallery(old.centre, old.axes, np.array([*old.names, *(v.name for v in views)]), Patches(*parts), palettes)
