"""Selling gets its space first: a reserve is held for it, and all else keeps clear of the last of the disk."""

import errno
import logging
import os
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from vendsight.edge.signal import Signal

log = logging.getLogger(__name__)

_RESERVE_BYTES = 16 << 20  # thousands of certain sales
_SHARE_FOR_A_SALE = 8  # an eighth of the reserve takes the shelves of four cameras, and a marked basket's crops


class Disk:
    def __init__(self, home: Path) -> None:
        self._home, self._reserve = home, home / "reserve"
        self._size = min(_RESERVE_BYTES, shutil.disk_usage(home).total // 16)
        self._lock = threading.RLock()
        self.crowded = Signal[int]()  # asks followers to delete about this many bytes
        for leftover in (*home.glob(".partial-*"), *home.glob("bundles/*/.partial-*")):  # of writes that were cut off
            leftover.unlink()

    def has_room(self, size: int = 0) -> bool:
        """For what is not a sale."""
        return self._free() >= size + self._size * (1 if self._reserve.exists() else 2)

    def require_room(self, size: int) -> None:
        if not self.has_room(size):
            raise OSError(errno.ENOSPC, f"{size / 1e6:.0f} MB would not fit beside the space that is kept for sales")

    def make_room(self) -> None:
        """For a sale that could not be written."""
        with self._lock, suppress(OSError):
            self._reserve.unlink(missing_ok=True)
            if self._free() < self._size // _SHARE_FOR_A_SALE:
                self.crowded.send(self._size // 2)

    def fault(self) -> str:
        """Why a sale could not be recorded now, by a real write. Room is made if it can be."""
        with self._lock:
            if self._try_writing():
                self.make_room()
                return self._try_writing()
            if not self._reserve.exists() and self.has_room():
                with suppress(OSError), self._reserve.open("wb") as file:
                    os.posix_fallocate(file.fileno(), 0, self._size)
            return ""

    def warning(self) -> str:
        return "" if self.has_room() else f"only {self._free() / 1e6:.0f} MB are free"

    def _free(self) -> int:
        return shutil.disk_usage(self._home).free

    def _try_writing(self) -> str:
        try:
            with tempfile.TemporaryFile(dir=self._home) as file:
                os.posix_fallocate(file.fileno(), 0, self._size // _SHARE_FOR_A_SALE)
        except OSError as error:
            return f"no sale can be recorded ({error.strerror})"
        return ""
