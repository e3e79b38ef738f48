import shutil

import numpy as np
import pytest

from support.shelves import CHILLI, LIME, POP, WAFO, noisy, shelf
from vendsight.core import Detector
from vendsight.core.backends import onnx_runtime
from vendsight.core.backends.base import Request
from vendsight.core.backends.choice import installed
from vendsight.core.bundle import MODEL, Bundle, FileEntry
from vendsight.core.change import ChangeGate, GatedDetector, Outline
from vendsight.core.errors import BundleError, InputError


def names(detector, found):
    return sorted(detector.names[class_id] for class_id in found.class_id)


def test_every_back_end_finds_the_same_products(drawn):
    backends = installed(Bundle.open(drawn.bundle))
    assert "cpu" in backends
    for backend in backends:
        detector = Detector.load(drawn.bundle, backend)
        assert detector.backend == backend
        assert names(detector, detector(shelf(CHILLI, WAFO, None, POP))) == [CHILLI, POP, WAFO]


def test_frames_at_once_give_what_frames_in_turn_do(drawn):
    detector = Detector.load(drawn.bundle)
    frames = [shelf(*[CHILLI] * count)[:, : 640 - 40 * (count % 2)] for count in range(6)] * 2
    for together, frame in zip(detector.each(frames), frames, strict=True):
        assert np.allclose(together.xyxy, detector(frame).xyxy, atol=0.5)


def test_an_altered_file_is_refused(drawn, tmp_path):
    copy = shutil.copytree(drawn.bundle, tmp_path / "copy")
    (copy / MODEL).write_bytes((copy / MODEL).read_bytes()[:-1] + b"\1")
    with pytest.raises(BundleError, match="damaged or altered"):
        Detector.load(copy, "cpu")


def test_the_probe_catches_other_weights_under_a_right_hash(drawn, variants, tmp_path):
    copy = shutil.copytree(drawn.bundle, tmp_path / "copy")
    shutil.copy(variants["blind"] / MODEL, copy)
    manifest = Bundle.open(copy).manifest
    manifest.model_copy(update={"files": manifest.files | {MODEL: FileEntry.of(copy / MODEL)}}).save(copy)
    with pytest.raises(BundleError, match="on the probe"):
        Detector.load(copy, "cpu")


@pytest.mark.parametrize(
    "frame", [None, np.zeros((8, 8), np.uint8), np.zeros((8, 8, 3)), np.zeros((0, 8, 3), np.uint8)]
)
def test_a_bad_frame_is_named(detector, frame):
    with pytest.raises(InputError, match="expected a"):
        detector(frame)


def test_tensorrt_engines_are_kept_apart_by_weights_and_shape(detector):
    def options(sha256, size):
        return onnx_runtime.providers(Request("tensorrt", b"", sha256, detector.manifest, 1), size, True)[0][1]

    cases = [options("a", (64, 64)), options("b", (64, 64)), options("a", (96, 64))]
    assert len({case["trt_engine_cache_path"] for case in cases}) == 3
    assert len({case["trt_timing_cache_path"] for case in cases}) == 1


def test_the_gate_passes_over_noise_and_misses_no_swap(detector):
    gated, full = GatedDetector(detector, refresh_seconds=1e9), shelf(CHILLI, WAFO)
    first = gated(noisy(full))
    assert all(gated(noisy(full)) is first for _ in range(20))
    assert names(detector, gated(noisy(shelf(LIME, WAFO)))) == [LIME, WAFO]
    assert names(detector, gated(noisy(shelf(LIME)))) == [LIME]


def test_the_gate_sees_a_slow_change_and_refreshes_on_its_timer():
    now = [0.0]
    gate, frame = ChangeGate(5, lambda: now[0]), shelf(CHILLI)
    assert [gate.admits(Outline.of(frame // 2 + step)) for step in range(8)] == [True, *[False] * 5, True, False]
    now[0] = 6
    assert gate.admits(Outline.of(frame // 2 + 7))
