"""Where the teacher stops answering. No I/O.

The cut-offs come from impostors: known products scored as if their own class were unregistered. Background must be less
like a pack than any impostor, and a product more like its class than any, and as like it as most of its own kind.
Reviewers' answers only ever tighten them.
"""

from dataclasses import dataclass

import numpy as np

from vendsight.core.arrays import Array
from vendsight.trainer.teacher.likeness import Gallery, Looks

_ROOM = 0.02


@dataclass(frozen=True, eq=False)
class Cutoffs:
    background: float  # form under this is no pack
    product: Array  # for each class, the identity above which it is that product
    stranger: float  # identity under this is typical of an unregistered product


def calibrate(gallery: Gallery, products: Looks, class_id: Array) -> Cutoffs:
    """From base products that are not in the gallery."""
    form, identity = gallery.form(products), gallery.identity(products)
    genuine = identity[np.arange(len(class_id)), class_id]
    for scores in (form, identity):
        scores[np.arange(len(class_id)), class_id] = -1
    if identity.max() <= -1:  # one product alone has no impostors, so everything is asked
        return Cutoffs(-1, np.ones(identity.shape[1]), -1)
    strangers = identity.max(axis=1)
    product = np.maximum(identity.max(axis=0) + _ROOM, np.percentile(strangers, 98))
    for own in np.unique(class_id):  # a new flavour may come nearer than any product that is registered
        product[own] = max(product[own], np.percentile(genuine[class_id == own], 10))
    return Cutoffs(float(np.percentile(form.max(axis=1), 0.5)) - _ROOM, product, float(np.percentile(strangers, 75)))


def tighten(cutoffs: Cutoffs, gallery: Gallery, reviewed: Looks, class_id: Array, was: Array) -> Cutoffs:
    """Move the cut-offs past every answer that a reviewer overturned.

    `class_id` is the reviewer's class, or −1; `was` is the teacher's class, −1 for background, or −2 if it asked.
    """
    form, identity, product = gallery.form(reviewed).max(axis=1), gallery.identity(reviewed), cutoffs.product.copy()
    for row in np.flatnonzero((was >= 0) & (was != class_id)):
        product[was[row]] = max(product[was[row]], identity[row, was[row]] + _ROOM)
    given_away = form[(was == -1) & (class_id >= 0)]
    return Cutoffs(min(cutoffs.background, float(given_away.min(initial=1)) - _ROOM), product, cutoffs.stranger)
