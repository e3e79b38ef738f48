"""Writes that are whole or absent after a power cut, hashes, and locks."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from vendsight.core.errors import StateError

CHUNK_BYTES = 1 << 20


def read_chunks(path: Path, offset: int = 0, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    with path.open("rb") as file:
        file.seek(min(offset, path.stat().st_size))
        while chunk := file.read(size):
            yield chunk


def sha256_file(path: Path) -> str:
    digest = hashlib.sha256()
    for chunk in read_chunks(path):
        digest.update(chunk)
    return digest.hexdigest()


def sync(path: Path) -> None:
    """Flush a file or a folder's entries to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """A file, readable by its owner alone, that takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    partial = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
        sync(partial)
        partial.replace(path)
        sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def write_atomic(path: Path, data: bytes) -> None:
    with atomic_file(path) as file:
        file.write(data)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(dir=path.parent, prefix=".partial-"))
    try:
        fresh = scratch / "new"
        fresh.mkdir()
        yield fresh
        for item in (*fresh.iterdir(), fresh):
            sync(item)
        if path.exists():
            path.rename(scratch / "old")
        fresh.rename(path)
        sync(path.parent)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def sole_user(folder: Path, role: str) -> Iterator[None]:
    """Make a private folder, and keep a second process of the same role out of it."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    lock = FileLock(folder / f"{role}.lock", thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise StateError(f"another {role} is already using {folder}") from None
    try:
        yield
    finally:
        lock.release()
