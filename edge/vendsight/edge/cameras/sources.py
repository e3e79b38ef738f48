"""Frames from images, folders, videos and cameras."""

import logging
import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import cv2

from vendsight.core.arrays import Image
from vendsight.core.errors import InputError
from vendsight.core.images import is_image, read_image
from vendsight.core.threads import map_ahead
from vendsight.edge.cameras.live import is_live, live_images, printable

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Frame:
    source: str  # fit to print: it holds no password
    number: int
    image: Image
    is_still: bool  # a photograph, not a moment of a video
    age: float = 0  # seconds that it waited to be taken


def natural_order(path: Path) -> list[tuple[int, str]]:
    """The order in which people number files: 2 before 10."""
    return [(len(part), part) if part.isdecimal() else (0, part) for part in re.split(r"(\d+)", str(path))]


def images_in(folder: Path) -> list[Path]:
    return sorted((path for path in folder.rglob("*") if is_image(path) and path.is_file()), key=natural_order)


def read_frames(source: str, stopping: threading.Event | None = None) -> Iterator[Frame]:
    """Every frame of a file or folder; the newest frames of a camera, for ever. A bad source is an error."""
    if is_live(source):
        yield from _live_frames(source, stopping or threading.Event(), must_open=True)
        return
    path = Path(source)
    if not path.exists():
        raise InputError(f"{source} does not exist")
    if path.is_file() and not is_image(path):
        yield from _video_frames(source)
        return
    if not (images := images_in(path) if path.is_dir() else [path]):
        raise InputError(f"{source} holds no images")
    for number, image in enumerate(map_ahead(read_image, images)):
        yield Frame(str(images[number]), number, image, is_still=True)


def agent_frames(
    source: str, stopping: threading.Event, once: bool, caught_up: Callable[[float], None]
) -> Iterator[Frame]:
    """A camera that is away is waited for. Unless `once`, a folder is watched and a video plays at its own speed."""
    if is_live(source):
        return _live_frames(source, stopping, must_open=False)
    if not (path := Path(source)).exists():
        raise InputError(f"{source} does not exist")
    if path.is_dir():
        return _folder_frames(path, stopping, None if once else caught_up)
    frames = read_frames(source) if once or is_image(path) else _video_frames(source, paced=True)
    return takewhile(lambda _: not stopping.is_set(), frames)


def _folder_frames(
    folder: Path, stopping: threading.Event, caught_up: Callable[[float], None] | None
) -> Iterator[Frame]:
    """For the agent, which one bad file must not stop. A file caught half written is read again when it grows.

    With `caught_up` the folder is watched, and it is told the moment up to which every file has been given.
    """
    seen: set[tuple[Path, int, int]] = set()
    number = 0
    if caught_up:
        caught_up(-math.inf)
    while True:
        began, present = time.monotonic(), set()
        listed, listing_seconds = images_in(folder), time.monotonic() - began
        for path in listed:
            try:
                present.add(key := (path, path.stat().st_size, path.stat().st_mtime_ns))
                if key not in seen and not stopping.is_set():
                    yield Frame(str(path), number, read_image(path), is_still=True)
                    number += 1
            except (InputError, FileNotFoundError) as error:
                log.warning("Skipped %s", error)
        seen = present
        if caught_up:
            caught_up(began)
        if not caught_up or stopping.wait(max(0.05, 10 * listing_seconds)):
            return


def _video_frames(source: str, paced: bool = False) -> Iterator[Frame]:
    capture, number, began = cv2.VideoCapture(source, cv2.CAP_FFMPEG), 0, time.monotonic()
    try:
        while (read := capture.read())[0]:
            if paced:
                time.sleep(max(began + number / (capture.get(cv2.CAP_PROP_FPS) or 30) - time.monotonic(), 0))
            yield Frame(source, number, read[1], is_still=False)
            number += 1
        promised = capture.get(cv2.CAP_PROP_FRAME_COUNT)
    finally:
        capture.release()
    if not number:
        raise InputError(f"{source} is neither an image nor a video that can be read")
    if number < 0.9 * promised:  # the count is an estimate in some formats
        log.warning("%s ended after %d of about %d frames; it may be truncated.", source, number, promised)


def _live_frames(source: str, stopping: threading.Event, must_open: bool) -> Iterator[Frame]:
    for number, image, age in live_images(source, stopping, must_open):
        yield Frame(printable(source), number, image, is_still=False, age=age)
