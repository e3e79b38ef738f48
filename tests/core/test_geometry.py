import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vendsight.core import boxes
from vendsight.core.detections import Detections
from vendsight.core.letterbox import GREY, Letterbox
from vendsight.core.nms import Suppression, drop_rivals, suppress
from vendsight.core.patches import apply_patch, make_patch
from vendsight.core.threads import map_ahead

sides = st.integers(1, 4000)


def random_detections(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(0, 40))
    corner = rng.uniform(0, 60, (count, 2))
    xyxy = np.hstack([corner, corner + rng.uniform(20, 50, (count, 2))]).astype(np.float32)
    return Detections(xyxy, rng.uniform(0.1, 1, count).astype(np.float32), rng.integers(3, size=count))


def test_the_input_shape_follows_the_camera():
    assert Letterbox.fit((1280, 720), 640, 32).input_wh == (640, 384)
    assert Letterbox.fit((720, 1280), 320, 32).input_wh == (192, 320)


@given(sides, sides)
def test_boxes_come_back_from_the_letterbox(width, height):
    letterbox, box = (
        Letterbox.fit((width, height), 320, 32),
        np.array([[0.1 * width, 0.2 * height, 0.7 * width, height]]),
    )
    assert np.allclose(letterbox.to_frame(letterbox.to_input(box)), box, atol=0.1)


def test_a_reused_buffer_keeps_nothing_of_the_last_frame():
    letterbox, buffer = Letterbox.fit((100, 50), 64, 64), np.full((64, 64, 3), 255, np.uint8)
    letterbox.apply(np.full((50, 100, 3), 9, np.uint8), buffer)
    assert (buffer[16:48] == 9).all() and (buffer[:16] == GREY).all() and (buffer[48:] == GREY).all()


@given(st.integers(0, 10_000))
def test_one_box_is_left_for_each_product(seed):
    candidates, rule = random_detections(seed), Suppression()
    kept = drop_rivals(suppress(candidates, rule, 0.1), rule)
    assert (np.triu(boxes.iou(kept.xyxy, kept.xyxy), 1) <= rule.threshold + 1e-6).all()
    assert (np.diff(kept.confidence) <= 0).all()
    assert kept.confidence.max(initial=0) == candidates.confidence.max(initial=0)


def test_two_flavours_on_one_bag_are_one_product_with_a_small_margin():
    both = Detections(np.array([[0, 0, 10, 10], [0, 0, 10, 11]], np.float32), np.array([0.8, 0.7]), np.array([0, 1]))
    kept = drop_rivals(both, Suppression())
    assert kept.class_id.tolist() == [0] and kept.margin[0] == pytest.approx(0.1)


def test_xiou_nms_lowers_a_score_by_the_distance_iou():
    xyxy = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [30, 30, 40, 40]], np.float32)
    kept = suppress(Detections(xyxy, np.array([0.9, 0.8, 0.5]), np.zeros(3, int)), Suppression(method="xiou"), 0.01)
    assert kept.confidence == pytest.approx([0.9, 0.5, 0.8 * (1 - (0.818182 - 0.004525))], abs=1e-5)


@given(st.binary(max_size=3000), st.binary(max_size=3000))
def test_a_patch_gives_the_file_back(target, base):
    assert apply_patch(make_patch(target, base), base, len(target)) == target


def test_work_ahead_keeps_order_and_gives_all_that_came_before_a_failure():
    def items():
        yield from range(20)
        raise OSError("cut")

    got = []
    with pytest.raises(OSError, match="cut"):
        got.extend(map_ahead(lambda item: item * 2, items()))
    assert got == list(range(0, 40, 2))
