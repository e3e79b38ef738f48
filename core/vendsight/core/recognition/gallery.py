"""Each product's known views. Adding one takes no training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vendsight.core.arrays import Array
from vendsight.core.recognition.palette import Palette
from vendsight.core.recognition.patches import Patches

_SHORTLIST = 40  # views, chosen by colour, that are compared patch by patch


@dataclass(frozen=True, eq=False)
class Gallery:
    centre: Array  # these two take the network's patches to the few directions in which products differ
    axes: Array
    names: Array  # (views,) class names
    patches: Patches  # (views, quarter turns, ...)
    palettes: Palette

    @classmethod
    def load(cls, path: Path) -> "Gallery":
        with np.load(path, allow_pickle=False) as saved:
            patches = Patches(saved["embedding"], saved["colour"], saved["cover"])
            palettes = Palette(*(saved[key].astype(np.float32) for key in ("own", "around", "smooth")))
            return cls(saved["centre"], saved["axes"], saved["names"], patches, palettes)

    def save(self, path: Path) -> None:
        """Not compressed, so that an update sends only the views that are new."""
        palettes = {key: values.astype(np.float16) for key, values in vars(self.palettes).items()}
        np.savez(path, centre=self.centre, axes=self.axes, names=self.names, **vars(self.patches), **palettes)

    def without(self, rows: Sequence[int]) -> "Gallery":
        kept = np.delete(np.arange(len(self.names)), rows)
        return replace(self, names=self.names[kept], patches=self.patches[kept], palettes=self.palettes[kept])

    def likeness_of_view(self, row: int) -> Array:
        return self.likeness(self.patches[np.array(row)][np.array(0)], self.palettes[np.array(row)])

    def likeness(self, patches: Patches, palette: Palette) -> Array:
        """To every view. One whose colours rule it out gets the least that any patches scored."""
        by_colour = palette.likeness(self.palettes)
        shortlist = np.argsort(-by_colour)[:_SHORTLIST]
        scores = patches.likeness(self.patches[shortlist]).max(axis=1)
        by_patches = np.full(len(by_colour), scores.min())
        by_patches[shortlist] = scores
        return by_colour + by_patches


def best_by_name(names: Sequence[str], scores: Array) -> dict[str, float]:
    """Each name's best score, the highest first."""
    best: dict[str, float] = {}
    for index in np.argsort(-scores):
        best.setdefault(str(names[index]), float(scores[index]))
    return best
