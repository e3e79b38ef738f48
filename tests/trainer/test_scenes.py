import numpy as np

from vendsight.core import boxes
from vendsight.trainer.scenes.handling import reach_in
from vendsight.trainer.scenes.scene import Scene


def test_a_hand_keeps_the_labels_and_leaves_most_of_every_product_in_view():
    xyxy = np.array([[20, 20, 70, 90], [80, 30, 120, 70], [60, 110, 140, 150]], np.float32)
    scene, hidden = Scene(np.zeros((160, 160, 3), np.uint8), xyxy, np.arange(3)), []
    for seed in range(60):
        touched = reach_in(np.random.default_rng(seed), scene)
        assert np.array_equal(touched.xyxy, xyxy) and np.array_equal(touched.class_id, scene.class_id)
        hidden.append(max((touched.image[boxes.region(box)].max(axis=2) > 15).mean() for box in xyxy))
    assert not scene.image.any() and max(hidden) < 0.5 and np.count_nonzero(hidden) > 15
