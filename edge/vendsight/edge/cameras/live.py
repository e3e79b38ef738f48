"""Live cameras: USB, RTSP and GStreamer."""

import logging
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import cv2

from vendsight.core.arrays import Image
from vendsight.core.channel import backoff
from vendsight.core.errors import InputError

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg would print URLs, passwords and all
os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_transport;tcp")  # a lost packet would smear the shelf

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 5
_HUNG_SECONDS = 4 * _TIMEOUT_SECONDS
_MOST_READERS = 4  # a read can block for ever, and its thread cannot be ended
_BACKLOG, _CATCH_UP_SECONDS = 10, 2

Shot = tuple[int, Image, float]  # its number, its pixels, and the seconds since it was read


def is_live(source: str) -> bool:
    return (
        source.startswith("/dev/")
        or "://" in source
        or ((source.isdecimal() or " ! " in source) and not os.path.lexists(source))
    )


def printable(source: str) -> str:
    """A source without its user, password and query."""
    if " ! " in source and not os.path.lexists(source):
        return f"the pipeline {source.split()[0]}"
    return (
        re.sub(r"\?.*|[/&_;](user|pass|pwd)\w*=.*", "", re.sub(r"://.*@", "://", source)) if "://" in source else source
    )


def open_live(source: str) -> cv2.VideoCapture:
    if " ! " in source:
        if cv2.CAP_GSTREAMER not in cv2.videoio_registry.getStreamBackends():
            raise InputError("this OpenCV has no GStreamer; on a Jetson, use JetPack's own")
        return cv2.VideoCapture(source, cv2.CAP_GSTREAMER)
    if "://" not in source:
        return (
            cv2.VideoCapture(int(source))
            if source.isdecimal()
            else cv2.VideoCapture(str(Path(source).resolve()), cv2.CAP_V4L2)
        )
    waits = [
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC,
        1000 * _TIMEOUT_SECONDS,
        cv2.CAP_PROP_READ_TIMEOUT_MSEC,
        1000 * _TIMEOUT_SECONDS,
    ]
    # One decoding thread: with more, FFmpeg holds back a frame for each.
    return cv2.VideoCapture(source, cv2.CAP_FFMPEG, [*waits, cv2.CAP_PROP_N_THREADS, 1])


def live_images(source: str, stopping: threading.Event, must_open: bool = False) -> Iterator[Shot]:
    """Every frame for a caller that keeps up but for a hiccup, and only the newest for a slower one.

    A camera that fails or hangs is opened again.
    """
    readers = [_Reader(source, must_open)]
    try:
        while not stopping.is_set():
            if item := readers[-1].take():
                yield item
            elif readers[-1].is_hung() and len(readers) < _MOST_READERS:
                readers[-1].closing.set()
                readers = [*(reader for reader in readers if reader.thread.is_alive()), _Reader(source, False)]
    finally:
        readers[-1].closing.set()
        readers[-1].thread.join(2)


class _Reader:
    def __init__(self, source: str, must_open: bool) -> None:
        first = open_live(source) if must_open or " ! " in source else None
        if must_open and first and not first.isOpened():
            raise InputError(f"cannot open the camera {printable(source)}")
        self._source, self._active_at = source, time.monotonic()
        self._waiting: deque[tuple[int, Image, float]] = deque(maxlen=_BACKLOG)
        self._kept_up_at = -float("inf")
        self._arrived, self.closing = threading.Condition(), threading.Event()
        self.thread = threading.Thread(target=self._read, args=[first], name="camera", daemon=True)
        self.thread.start()

    def take(self) -> Shot | None:
        with self._arrived:
            if not self._waiting:
                if not self._arrived.wait_for(lambda: self._waiting, timeout=0.25):
                    return None
                self._kept_up_at = time.monotonic()
            is_behind = len(self._waiting) == _BACKLOG or time.monotonic() - self._kept_up_at > _CATCH_UP_SECONDS
            while is_behind and len(self._waiting) > 1:
                self._waiting.popleft()
            number, image, read_at = self._waiting.popleft()
        return number, image, time.monotonic() - read_at

    def is_hung(self) -> bool:
        return time.monotonic() - self._active_at > _HUNG_SECONDS

    def _read(self, capture: cv2.VideoCapture | None) -> None:
        number, waits, complained = 0, backoff(longest=5), False
        while not self.closing.is_set():
            capture, self._active_at = capture or open_live(self._source), time.monotonic()
            ok, image = capture.read()
            if ok:
                image = cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image
                with self._arrived:
                    self._waiting.append((number, image, time.monotonic()))
                    self._arrived.notify()
                number, waits, complained = number + 1, backoff(longest=5), False
                continue
            if not complained:
                log.warning("No frame from %s; opening it again.", printable(self._source))
            capture.release()
            capture, complained = None, True
            self.closing.wait(next(waits))
        if capture:
            capture.release()
