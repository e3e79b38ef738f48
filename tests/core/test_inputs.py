import io

import numpy as np
import PIL.Image
import pytest

from vendsight.core.errors import InputError
from vendsight.core.images import decode_image
from vendsight.edge.cameras.live import printable
from vendsight.edge.config import load_edge_settings

UPRIGHT = np.zeros((20, 40, 3), np.uint8) + np.arange(0, 240, 6, dtype=np.uint8)[:, None]


def saved(picture, kind, **options):
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def turned():
    (exif := PIL.Image.Exif())[0x0112] = 6
    return saved(PIL.Image.fromarray(np.rot90(UPRIGHT)), "JPEG", exif=exif, quality=98)


@pytest.mark.parametrize(
    "data",
    [
        turned(),
        saved(PIL.Image.fromarray(UPRIGHT).convert("L"), "PNG"),
        saved(PIL.Image.fromarray(UPRIGHT).convert("RGBA"), "PNG"),
        saved(PIL.Image.fromarray(UPRIGHT[..., 0].astype(np.uint16) * 257), "PNG"),
    ],
    ids=["exif", "grey", "alpha", "16-bit"],
)
def test_an_image_reads_the_same_however_it_was_saved(data):
    assert np.abs(decode_image(data, "x").astype(int) - UPRIGHT).max() <= 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_truncated_image_is_refused(kind):
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    with pytest.raises(InputError, match="damaged"):
        decode_image(saved(PIL.Image.fromarray(noise), kind)[:-900], "x")


def test_an_oversized_image_is_refused_by_its_header():
    with pytest.raises(InputError, match="more than 100 pixels"):
        decode_image(saved(PIL.Image.fromarray(UPRIGHT), "PNG"), "x", max_pixels=100)


def test_the_command_line_beats_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    text = '\ufeffbackend = "cpu"\r\nsettle_frames = 7\r\nsource = 0\r\n[visits]\r\nsettle_seconds = 9\r\n'
    (tmp_path / "edge.toml").write_bytes(text.encode())
    monkeypatch.setenv("VENDSIGHT_EDGE_SETTLE_FRAMES", "8")
    monkeypatch.setenv("VENDSIGHT_EDGE_BACKEND", "cuda")
    monkeypatch.setenv("VENDSIGHT_EDGE_VISITS__KEEP_FRAMES_DAYS", "1")
    settings = load_edge_settings(None, tmp_path, backend="openvino")
    assert (settings.backend, settings.settle_frames, settings.cameras[0].source) == ("openvino", 8, "0")
    assert (settings.visits.settle_seconds, settings.visits.keep_frames_days) == (9, 1)


def test_unknown_keys_are_refused(tmp_path, monkeypatch):
    (tmp_path / "edge.toml").write_text("[visits]\nsetle_seconds = 1")
    with pytest.raises(InputError, match=r"visits\.setle_seconds: unknown key"):
        load_edge_settings(None, tmp_path)
    monkeypatch.setenv("VENDSIGHT_EDGE_SORCE", "0")
    with pytest.raises(InputError, match="VENDSIGHT_EDGE_SORCE"):
        load_edge_settings(None, tmp_path)


@pytest.mark.parametrize(
    "source",
    [
        "rtsp://admin:s3cret@camera/stream",
        "rtsp://admin:a@b/s3cret@camera/stream",
        "http://camera/video?user=a&pwd=s3cret",
        "rtsp://camera/user=admin_password=s3cret_channel=1",
        "rtspsrc location=rtsp://camera user-pw=s3cret ! decodebin ! appsink",
    ],
)
def test_a_cameras_password_is_never_printed(source):
    assert "s3cret" not in printable(source)
