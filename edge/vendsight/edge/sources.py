"""Frames from images, folders, videos and cameras."""

import logging
import os
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2

from vendsight.core.arrays import Image
from vendsight.core.channel import backoff
from vendsight.core.errors import InputError
from vendsight.core.images import is_image, read_image

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # FFmpeg would print URLs, passwords and all

log = logging.getLogger(__name__)

_STREAM_TIMEOUT_MS = 10_000


@dataclass(frozen=True, eq=False)
class Frame:
    source: str  # fit to print: it holds no password
    number: int
    image: Image
    is_still: bool  # a photograph, not a moment of a video


def is_live(source: str) -> bool:
    return (source.isdecimal() and not Path(source).exists()) or source.startswith("/dev/") or "://" in source


def printable(source: str) -> str:
    """A URL without its user, password and query."""
    return re.sub(r"\?.*", "", re.sub(r"://.*@", "://", source)) if "://" in source else source


def images_in(folder: Path) -> list[Path]:
    """In the order that people number them: 2 before 10."""

    def order(path: Path) -> list[tuple[int, str]]:
        return [(len(part), part) if part.isdecimal() else (0, part) for part in re.split(r"(\d+)", str(path))]

    return sorted((path for path in folder.rglob("*") if is_image(path) and path.is_file()), key=order)


def read_frames(source: str) -> Iterator[Frame]:
    """Every frame of a file or folder; the newest frames of a camera, for ever. A bad source is an error."""
    if is_live(source):
        yield from live_frames(source, threading.Event(), must_open=True)
        return
    path = Path(source)
    if not path.exists():
        raise InputError(f"{source} does not exist")
    if path.is_file() and not is_image(path):
        yield from _video_frames(source)
        return
    if not (images := images_in(path) if path.is_dir() else [path]):
        raise InputError(f"{source} holds no images")
    for number, image in enumerate(images):
        yield Frame(str(image), number, read_image(image), is_still=True)


def agent_frames(source: str, stopping: threading.Event, watch: bool) -> Iterator[Frame]:
    """As `read_frames`, but a camera that is away is waited for, and a folder may be watched for new files."""
    if is_live(source):
        return live_frames(source, stopping)
    if not Path(source).exists():
        raise InputError(f"{source} does not exist")
    return folder_frames(Path(source), stopping, watch) if Path(source).is_dir() else read_frames(source)


def folder_frames(folder: Path, stopping: threading.Event, watch: bool) -> Iterator[Frame]:
    """For the agent, which one bad file must not stop. A file caught half written is read again when it grows."""
    seen: set[tuple[Path, int, int]] = set()
    number = 0
    while True:
        present = set()
        for path in images_in(folder):
            try:
                present.add(key := (path, path.stat().st_size, path.stat().st_mtime_ns))
                if key not in seen:
                    yield Frame(str(path), number, read_image(path), is_still=True)
                    number += 1
            except (InputError, FileNotFoundError) as error:
                log.warning("Skipped %s", error)
        seen = present
        if not watch or stopping.wait(0.5):
            return


def _video_frames(source: str) -> Iterator[Frame]:
    capture, number = cv2.VideoCapture(source, cv2.CAP_FFMPEG), 0
    try:
        while (read := capture.read())[0]:
            yield Frame(source, number, read[1], is_still=False)
            number += 1
        promised = capture.get(cv2.CAP_PROP_FRAME_COUNT)
    finally:
        capture.release()
    if not number:
        raise InputError(f"{source} is neither an image nor a video that can be read")
    if number < 0.9 * promised:  # the count is an estimate in some formats
        log.warning("%s ended after %d of about %d frames; it may be truncated.", source, number, promised)


def live_frames(source: str, stopping: threading.Event, must_open: bool = False) -> Iterator[Frame]:
    """Always the newest frame, since buffered ones go stale. A camera that fails is opened again."""
    capture, newest = _open_live(source), list[Frame]()
    if must_open and not capture.isOpened():
        raise InputError(f"cannot open the camera {printable(source)}")
    arrived, closing = threading.Condition(), threading.Event()

    def grab(capture: cv2.VideoCapture) -> None:
        number, waits = 0, backoff(longest=10)
        while not closing.is_set():
            ok, image = capture.read()
            if ok:
                with arrived:
                    newest[:] = [Frame(printable(source), number, image, is_still=False)]
                    arrived.notify()
                number, waits = number + 1, backoff(longest=10)
                continue
            log.warning("No frame from %s; opening it again.", printable(source))
            capture.release()
            if not closing.wait(next(waits)):
                capture = _open_live(source)
        capture.release()

    thread = threading.Thread(target=grab, args=[capture], name="camera", daemon=True)
    thread.start()
    try:
        while not stopping.is_set():
            with arrived:
                frame = newest.pop() if arrived.wait_for(lambda: newest, timeout=0.5) else None
            if frame:
                yield frame
    finally:
        closing.set()
        thread.join(2)  # a read can block for ever


def _open_live(source: str) -> cv2.VideoCapture:
    if "://" not in source:
        return cv2.VideoCapture(int(source)) if source.isdecimal() else cv2.VideoCapture(source, cv2.CAP_V4L2)
    limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _STREAM_TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _STREAM_TIMEOUT_MS]
    return cv2.VideoCapture(source, cv2.CAP_FFMPEG, limits)
