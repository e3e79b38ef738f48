import numpy as np

from vendsight.core import boxes
from vendsight.protos.v1.sample_pb2 import StoredSample
from vendsight.trainer.rounds.backdrops import cover
from vendsight.trainer.rounds.pieces import FieldPiece
from vendsight.trainer.scenes.canvas import Piece, corners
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


def test_only_what_was_always_there_becomes_the_shelf():
    def crop(colour, arrived):
        piece = Piece(np.full((30, 30, 4), (*colour, 255), np.uint8), corners(np.array([0, 0, 30, 30])), None)
        return FieldPiece(piece, np.array([40, 40]), (96, 96), StoredSample(sample={"arrived": arrived}))

    crops, rng = [crop((255, 0, 0), False), crop((0, 0, 255), True)], np.random.default_rng(0)
    shown = np.array([cover(rng, np.zeros((96, 96, 3), np.uint8), crops).max(axis=(0, 1)) > 0 for _ in range(200)])
    assert shown[:, 0].all() and 0 < shown[:, 2].mean() < 0.1
