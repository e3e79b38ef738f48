"""Each visit's frames before and after, kept on the cabinet for disputes, for a bounded time and size."""

import hashlib
import logging
import re
import shutil
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from vendsight.core.arrays import Image
from vendsight.core.images import write_jpeg
from vendsight.edge.config import VisitSettings

log = logging.getLogger(__name__)


def visit_folder(home: Path, visit_id: str) -> Path:
    """Ids are the controller's own text, so the hash keeps them apart and inside the folder."""
    readable = re.sub(r"[^\w-]", "_", visit_id, flags=re.ASCII)[:40]
    return home / "visits" / f"{readable}-{hashlib.sha256(visit_id.encode()).hexdigest()[:12]}"


class Archive:
    def __init__(self, home: Path, settings: VisitSettings) -> None:
        self._home, self._settings = home, settings
        self._writer = ThreadPoolExecutor(1)  # the door does not wait for it

    def keep(self, visit_id: str, moment: str, frames: Mapping[str, Image]) -> None:
        if self._settings.keep_frames_days and self._settings.keep_frames_bytes:
            self._writer.submit(self._write, visit_folder(self._home, visit_id), moment, frames)

    def prune(self) -> None:
        room, oldest = self._settings.keep_frames_bytes, time.time() - 86400 * self._settings.keep_frames_days
        for changed, folder in sorted(
            ((path.stat().st_mtime, path) for path in self._home.glob("visits/*")), reverse=True
        ):
            room -= sum(file.stat().st_size for file in folder.iterdir())
            if room < 0 or changed < oldest:
                shutil.rmtree(folder)

    def close(self) -> None:
        self._writer.shutdown()

    @staticmethod
    def _write(folder: Path, moment: str, frames: Mapping[str, Image]) -> None:
        try:
            for camera, image in frames.items():
                write_jpeg(folder / f"{camera}-{moment}.jpg", image)
        except OSError as error:
            log.error("Could not keep a visit's frames: %s", error)
