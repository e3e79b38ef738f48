"""What the pictures say with no model."""

from itertools import pairwise

import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from support.shelves import CHILLI, LIME, POP, SLOTS, WAFO, noisy, shelf
from vendsight.core import boxes
from vendsight.core.recognition.crop import Crop
from vendsight.edge.shelf.memory import Item
from vendsight.edge.shelf.names import Name
from vendsight.edge.shelf.pixels.bare import Bare
from vendsight.edge.shelf.pixels.comparison import Comparison
from vendsight.edge.shelf.pixels.masks import share_of, whole_pixels
from vendsight.edge.shelf.places import examine, print_correlation
from vendsight.trainer.datasets.reader import read_dataset

NO_BOXES = np.zeros((0, 4))
shelves = st.lists(st.sampled_from([None, CHILLI, LIME, WAFO, POP]), min_size=6, max_size=6)


def compared(before, now, xyxy=NO_BOXES):
    return Comparison.of(before, now, Bare.unknown(before.astype(np.float32)), xyxy, xyxy)


@settings(max_examples=25)
@given(shelves, st.sets(st.integers(0, 5)), st.tuples(*[st.floats(0.55, 1.15)] * 3), st.floats(0, 0.35))
def test_just_the_places_that_were_emptied_have_changed_in_any_light(names, emptied, gains, haze):
    after = shelf(*(None if slot in emptied else name for slot, name in enumerate(names)))
    lit = cv2.transform(after, np.column_stack([np.diag(gains) * (1 - haze), np.full(3, 180 * haze)]))
    slots = np.hstack([np.subtract(SLOTS, (52, 70)), np.add(SLOTS, (52, 70))])
    changed = compared(noisy(shelf(*names)), noisy(lit), slots[[bool(name) for name in names]]).changed
    for slot, xyxy in enumerate(slots):
        share = share_of(changed, xyxy)
        assert share > 0.5 if names[slot] and slot in emptied else share < 0.02


def test_in_a_real_cabinet_every_product_that_left_shows_as_a_change(cabinet_data):
    examples = read_dataset(cabinet_data / "packed" / "visits.yaml").for_scoring()
    scenes = (example.load().shrunk(448) for example in sorted(examples, key=lambda example: example.path)[6:40])
    shares = []
    for before, after in pairwise(scenes):
        pictures = compared(before.image, after.image, np.vstack([before.xyxy, after.xyxy]))
        for xyxy in whole_pixels(before.xyxy[~np.isin(before.class_id, after.class_id)], before.size):
            shares.append(share_of(pictures.changed, whole_pixels(boxes.grow(xyxy, -0.2), before.size)))
    assert len(shares) == 15 and min(shares) > 0.4


def test_a_faint_product_has_left_though_the_shelf_under_it_is_a_little_like_it():
    box, rng = np.array([290.0, 80, 350, 140]), np.random.default_rng(0)
    seam, own = (cv2.resize(rng.normal(size=(20, 20)), (60, 60))[..., None] for _ in range(2))
    before, now = shelf(CHILLI), shelf(CHILLI)
    for image, pattern in ((before, 4 * seam + 9 * own), (now, 2 * seam)):
        image[boxes.region(boxes.grow(box, 0.3))] = 128
        image[boxes.region(box)] = 128 + pattern
    item = Item("faint", box, (Crop.cut(before, box, np.full((1, 1), 255, np.uint8)),), Name())
    pictures = compared(before, now, box[None])
    (place,) = examine([item], box[None], pictures)
    assert print_correlation(box, place.weights, pictures) > 0.3 and place.is_disturbed
