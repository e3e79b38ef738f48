import threading
import time
from contextlib import closing

import pytest

from support.cameras import RtspCamera
from support.shelves import POP, noisy, shelf
from vendsight.edge.cameras import live
from vendsight.edge.cameras.camera import Camera
from vendsight.edge.cameras.sources import Frame, read_frames
from vendsight.edge.config import CameraSettings


@pytest.fixture
def frames():
    with closing(RtspCamera(shelf(POP))) as camera, closing(read_frames(camera.url, threading.Event())) as given:
        while next(given).number < 30:  # FFmpeg gives the frames that it probed in a burst
            pass
        yield given


def test_a_reader_that_is_held_up_for_a_moment_loses_no_frame(frames, monkeypatch):
    monkeypatch.setattr(live, "_CATCH_UP_SECONDS", 60)  # however busy the machine is
    last = next(frames)
    time.sleep(0.15)
    following = next(frames)
    assert following.number == last.number + 1 and following.age > 0


def test_a_reader_that_stays_behind_gets_the_newest_frame(frames):
    last = next(frames)
    time.sleep(1.5)
    assert next(frames).number > last.number + 10
    ages = [(time.sleep(0.2), next(frames).age)[1] for _ in range(12)]
    assert min(ages[-3:]) < 0.1


def test_a_frame_from_before_the_door_closed_does_not_stand_for_after():
    camera, closed_at = Camera(CameraSettings(source="0"), settle_frames=1), time.monotonic()
    for age, settles in [(5, False), (0, True)]:
        image = noisy(shelf(POP))
        camera.see(Frame("", 0, image, False, age))
        assert (camera.wait_settled(closed_at, time.monotonic())[0] is not None) == settles
