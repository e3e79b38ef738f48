"""Each visit's frames before and after, kept on the cabinet for disputes, for a bounded time and size.

Their age is the time that the agent has run since, because a wrong clock must not delete them. The time of the file
`frames.clock` carries that count over restarts, and each visit's folder bears the count at which it was written.
"""

import hashlib
import logging
import os
import re
import shutil
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from vendsight.core.arrays import Image
from vendsight.core.images import write_jpeg
from vendsight.edge.config import VisitSettings
from vendsight.edge.storage.disk import Disk

log = logging.getLogger(__name__)


def visit_folder(home: Path, visit_id: str) -> Path:
    """Ids are the controller's own text, so the hash keeps them apart and inside the folder."""
    readable = re.sub(r"[^\w-]", "_", visit_id, flags=re.ASCII)[:40]
    return home / "visits" / f"{readable}-{hashlib.sha256(visit_id.encode()).hexdigest()[:12]}"


class Archive:
    def __init__(self, home: Path, settings: VisitSettings, disk: Disk) -> None:
        self._home, self._settings, self._disk = home, settings, disk
        self._writer = ThreadPoolExecutor(1)  # the door does not wait for it
        self._lock, self._clock_file = threading.Lock(), home / "frames.clock"
        if self._clock_file.exists():
            start = self._clock_file.stat().st_mtime
        else:
            start = min(time.time(), max((path.stat().st_mtime for path in self._folders()), default=time.time()))
        self._offset = start - time.monotonic()
        self._save_clock()
        disk.crowded.follow(self._shed)

    def keep(self, visit_id: str, moment: str, frames: Mapping[str, Image]) -> None:
        if self._settings.keep_frames_days and self._settings.keep_frames_bytes:
            self._writer.submit(self._write, visit_folder(self._home, visit_id), moment, frames)

    def has_seen_closed(self, visit_id: str) -> bool:
        return any(visit_folder(self._home, visit_id).glob("*-after.jpg"))

    def prune(self) -> None:
        now, room = self._save_clock(), self._settings.keep_frames_bytes
        for folder in reversed(self._folders()):
            with self._lock, suppress(FileNotFoundError):
                if (age := now - folder.stat().st_mtime) < 0:
                    os.utime(folder, (now, now))
                room -= _size(folder)
                if room < 0 or age > 86400 * self._settings.keep_frames_days:
                    shutil.rmtree(folder)

    def close(self) -> None:
        self._writer.shutdown()
        self._save_clock()

    def _now(self) -> float:
        return self._offset + time.monotonic()

    def _save_clock(self) -> float:
        now = self._now()
        with suppress(OSError):
            self._clock_file.touch()
            os.utime(self._clock_file, (now, now))
        return now

    def _folders(self) -> list[Path]:
        """The oldest first."""
        with self._lock:
            return sorted(self._home.glob("visits/*"), key=lambda path: path.stat().st_mtime)

    def _shed(self, size: int) -> None:
        for folder in self._folders():
            with self._lock, suppress(FileNotFoundError):
                size -= _size(folder)
                shutil.rmtree(folder)
            if size <= 0:
                return

    def _write(self, folder: Path, moment: str, frames: Mapping[str, Image]) -> None:
        try:
            self._disk.require_room(sum(image.nbytes for image in frames.values()) // 4)
            with self._lock:
                for camera, image in frames.items():
                    write_jpeg(folder / f"{camera}-{moment}.jpg", image)
                    os.utime(folder, (self._now(), self._now()))
        except OSError as error:
            log.error("Could not keep a visit's frames: %s", error)


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())
