"""What became of the place of each object that a shelf held, from the pictures alone. No I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.images import size_of
from vendsight.edge.shelf.memory import Item
from vendsight.edge.shelf.pixels.comparison import Comparison
from vendsight.edge.shelf.pixels.difference import Difference, Picture
from vendsight.edge.shelf.pixels.masks import middle_of, opened, patches_of, whole_pixels

_BLINDED, _FLAT = 0.7, 4  # share of a box, and the energy of detail in it
_NUDGE = 0.25  # of a box's size
_WORTH_FITTING, _SAME_PRINT = 0.5, 0.8  # correlation
OTHER_PRINT = 0.3  # correlation
_FADED = 0.15  # of the energy in a print
_PRINT_KEPT = 0.4
_MOST_UNLIKE = 0.08  # of a nudged object's pixels


@dataclass(frozen=True, eq=False)
class Place:
    """Shares are of the pixels that showed the object."""

    xyxy: Array  # in the comparison's pixels
    outline: Array  # over the box: its silhouette when it was last seen
    weights: Array  # over the box: how surely each pixel was this object
    changed: float
    emptied: float  # now shows the shelf
    same_print: float
    has_lost_its_print: bool  # however faint that was
    is_blinded: bool  # burnt out or black, and not for the object's own colour

    @property
    def is_touched(self) -> bool:
        return self.changed >= 0.06 or self.has_lost_its_print

    @property
    def still_shows(self) -> bool:
        """Whether enough of its print is unchanged to say that it has stayed."""
        return self.same_print >= 0.35 and self.emptied < 0.25

    @property
    def is_disturbed(self) -> bool:
        """Whether the place no longer looks like the object. Behind a new neighbour, a little of its print will do."""
        if self.emptied >= 0.25 or self.is_blinded or (self.has_lost_its_print and self.same_print < 0.25):
            return True
        return self.changed >= 0.5 and (self.same_print < 0.25 or self.emptied >= 0.1)


@dataclass(frozen=True, eq=False)
class Nudge:
    xyxy: Array  # where the object now lies
    explains: Array  # over the picture: what was around its old place, and has slid along with it


def examine(items: Sequence[Item], xyxy: Array, pictures: Comparison) -> list[Place]:
    claims, outlines, total = [], [], np.zeros(pictures.changed.shape, np.float32)
    for item, box in zip(items, xyxy, strict=True):
        middle, region = middle_of(box), boxes.region(box)
        outlines.append(cv2.resize(item.views[-1].mask, size_of(middle)) > 127)
        claims.append(middle * (0.03 + outlines[-1]) * (0.15 + pictures.things_before[region]))
        total[region] += claims[-1] ** 2 * (not item.hidden)
    places, difference = [], pictures.difference
    for item, box, claim, outline in zip(items, xyxy, claims, outlines, strict=True):
        region = boxes.region(box)
        weights = claim if item.hidden else claim**3 / total[region]  # shared pixels go to the stronger claim
        changed, shelf = pictures.changed[region], ~pictures.things_now[region]
        printed = (weights * difference.printed[region]).sum() + 0.05 * weights.sum()
        differs, emptied = (float(np.average(mask, weights=weights)) for mask in (changed, changed & shelf))
        is_blinded = bool(pictures.blind[region].mean() >= _BLINDED and pictures.now.energy[region].mean() < _FLAT)
        same_print = 0 if item.hidden else float((weights * difference.same_print[region]).sum() / printed)
        is_lost = _has_lost_its_print(box, weights, pictures)
        places.append(Place(box, outline, weights, differs, emptied, same_print, is_lost, is_blinded))
    return places


def _has_lost_its_print(xyxy: Array, weights: Array, pictures: Comparison) -> bool:
    """A bare shelf can correlate a little with what lay on it, but has far less print."""
    had, has = ((weights * each.energy[boxes.region(xyxy)]).sum() for each in (pictures.before, pictures.now))
    return print_correlation(xyxy, weights, pictures) < (2 if has < _FADED * had else 1) * OTHER_PRINT


def print_correlation(xyxy: Array, weights: Array, pictures: Comparison) -> float:
    """Of the print in a box before and now, however faint."""
    scale = np.sqrt(weights)[..., None]
    then, now = (each.detail[boxes.region(xyxy)] * scale for each in (pictures.before, pictures.now))
    return float((then * now).sum() / np.sqrt((then**2).sum() * (now**2).sum() + 1e-6))


def find_nudged(place: Place, pictures: Comparison, least_area: float) -> Nudge | None:
    """How the object has slid or turned a little, if it looks there exactly as it did."""
    size, own = place.xyxy[2:] - place.xyxy[:2], boxes.region(place.xyxy)
    window = whole_pixels(place.xyxy + np.tile(_NUDGE * size, 2) * [-1, -1, 1, 1], size_of(pictures.changed))
    mask = place.weights > 0.15 * place.weights.max()
    if min(size) < 8 or mask.sum() < 30:
        return None
    if (matrix := _fit(pictures.before.grey[own], mask, pictures.now.grey[boxes.region(window)])) is None:
        return None
    matrix[:, 2] += window[:2]
    difference = _put_back(place.xyxy, place.xyxy[:2], matrix, pictures)
    printed, kept = (int(each[mask].sum()) for each in (difference.printed, difference.same_print))
    unlike = opened(difference.changed) & mask
    if unlike.sum() > _MOST_UNLIKE * mask.sum() or len(patches_of(unlike, least_area)) or kept <= _PRINT_KEPT * printed:
        return None
    middle, explains = matrix[:, :2] @ (size / 2) + matrix[:, 2], np.zeros_like(pictures.changed)
    explains[boxes.region(window)] = ~_put_back(window, place.xyxy[:2], matrix, pictures).changed
    return Nudge(np.concatenate([middle - size / 2, middle + size / 2]), explains)


def _put_back(xyxy: Array, origin: Array, matrix: Array, pictures: Comparison) -> Difference:
    """What still differs in a box once the slide is undone. The matrix takes pixels counted from `origin`."""
    before = pictures.before.image[boxes.region(xyxy)]
    matrix = np.column_stack([matrix[:, :2], matrix @ [*(xyxy[:2] - origin), 1]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    now = cv2.warpAffine(pictures.now.image, matrix, size_of(before), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return Difference.between(Picture(before), Picture(now), pictures.difference.noise)


def _fit(template: Array, mask: Array, window: Array) -> Array | None:
    """The 2×3 matrix that takes the masked template to where it lies in the window."""
    scores = cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED, mask=mask.astype(np.float32))
    _, best, _, corner = cv2.minMaxLoc(np.nan_to_num(scores, nan=0, posinf=0, neginf=0))
    if best < _WORTH_FITTING:
        return None
    # OpenCV masks the picture that it moves, so the template is moved onto the window, and the result inverted.
    start, until = (
        np.array([[1, 0, -corner[0]], [0, 1, -corner[1]]], np.float32),
        (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-3),
    )
    try:
        best, back = cv2.findTransformECC(
            window, template, start, cv2.MOTION_EUCLIDEAN, until, mask.astype(np.uint8), 3
        )
    except cv2.error:  # it did not converge
        return None
    return cv2.invertAffineTransform(back) if best >= _SAME_PRINT else None
