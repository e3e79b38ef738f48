"""Adding the operator's pictures of products to a bundle's gallery, where they are of use."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import cv2
import numpy as np

from vendsight.core.arrays import Array
from vendsight.core.bundle import RECOGNISER, Bundle, Certainty
from vendsight.core.progress import Progress, silent
from vendsight.core.recognition.crop import Crop
from vendsight.core.recognition.gallery import Gallery, best_by_name
from vendsight.core.recognition.recogniser import Recogniser
from vendsight.trainer.recognition.naming import Naming
from vendsight.trainer.recognition.views import View, most_varied, with_views

_SHAPES, _PRINT = 10, 40  # cells each way
_LEAST_CONTRAST = 3.0


def with_pictures(
    bundle: Bundle, editions: Mapping[str, int], views_of: Callable[[str], Sequence[View]], progress: Progress = silent
) -> tuple[Naming, dict[str, str]]:
    """With what each product that was looked at still needs, if anything. An earlier edition's views are replaced."""
    manifest, recogniser = bundle.manifest, Recogniser.load(bundle)
    due = manifest.not_yet_viewed(editions)
    views = {name: most_varied([view for view in views_of(name) if shows_something(view.crop)]) for name in due}
    counts = {name: len(own) for name, own in views.items()}
    needs = {name: "" if counts[name] else "other photographs: these are blank, dark or blurred" for name in due}
    naming = Naming(manifest.certainty, light=manifest.light)
    if recogniser:
        old = recogniser.gallery
        stale = [row for name in due for row in _last_rows(old, name, manifest.pictures_of(name).views)]
        rest = Recogniser(recogniser.encoder, old.without(stale))
        gallery = with_views(rest, [view for own in views.values() for view in own], progress)
        useless = list[int]()
        for name in filter(counts.get, due):
            rows = _last_rows(gallery, name, counts[name])
            is_useful, needs[name] = _vet(gallery, rows, manifest.certainty)
            counts[name], useless = int(is_useful.sum()), [*useless, *rows[~is_useful]]
        gallery = gallery.without(useless)
        naming = replace(naming, encoder=bundle.verified(RECOGNISER), gallery=gallery)
    looked_at = {
        name: manifest.pictures_of(name).model_copy(update={"viewed": editions[name], "views": counts[name]})
        for name in due
    }
    return replace(naming, pictured=manifest.pictured | looked_at), needs


def shows_something(crop: Crop) -> bool:
    """Grain has no shapes, a blur has no print, and a blank has neither."""
    return _contrast(crop, _SHAPES) >= _LEAST_CONTRAST and _contrast(crop, _PRINT) >= _LEAST_CONTRAST / 2


def _contrast(crop: Crop, cells: int) -> float:
    """Grey levels between a cell and those around it."""
    grey = cv2.resize(crop.image, (cells, cells), interpolation=cv2.INTER_AREA).astype(np.float32).mean(axis=2)
    return float((grey - cv2.blur(grey, (3, 3))).std())


def _last_rows(gallery: Gallery, name: str, count: int) -> Array:
    return np.flatnonzero(gallery.names == name)[::-1][:count]


def _vet(gallery: Gallery, rows: Array, certainty: Certainty) -> tuple[Array, str]:
    """Which of one product's views to keep, and what it needs. Each view is named as if it were not in the gallery."""
    name, own, rivals = str(gallery.names[rows[0]]), [], []
    for row in rows:
        scores = best_by_name(np.delete(gallery.names, row).tolist(), np.delete(gallery.likeness_of_view(row), row))
        own.append(scores.pop(name, 0))
        rivals.append(next(iter(scores.items()), ("", 0)))
    likeness, rival_likeness = np.array(own), np.array([score for _, score in rivals])
    is_alike = likeness >= certainty.plausible
    if 2 * is_alike.sum() < len(rows):
        return np.zeros(len(rows), bool), "other photographs: these do not seem to show one product"
    is_another = (rival_likeness >= certainty.likeness) & (rival_likeness - likeness > certainty.lead)
    if (is_alike & (likeness > rival_likeness)).any():
        return ~is_another, ""
    # A twin's views go in all the same, so that its sales go to a person and are not charged as the other's.
    return is_alike, f"photographs that tell it from {max(rivals, key=lambda rival: rival[1])[0]}"
