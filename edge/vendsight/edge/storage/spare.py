"""A small file that the cabinet cannot do without, and a spare of it."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from vendsight.core.files import write_atomic
from vendsight.edge.storage.damage import set_aside

T = TypeVar("T")


def write_with_spare(path: Path, data: bytes) -> None:
    write_atomic(path, data)
    with suppress(OSError):  # the next start tries again
        write_atomic(_spare(path), data)


def was_written(path: Path) -> bool:
    return path.exists() or _spare(path).exists()


def read_with_spare(path: Path, parse: Callable[[bytes], T], mend: bool = True) -> T | None:
    """`parse` raises ValueError for damage. None if both are damaged."""
    for source, other in ((path, _spare(path)), (_spare(path), path)):
        try:
            value = parse(data := source.read_bytes())
        except (ValueError, OSError):
            continue
        with suppress(OSError):
            if mend and other == path:
                set_aside(path, "it is missing or cannot be read")
            if mend and not (other.exists() and other.read_bytes() == data):
                write_atomic(other, data)
        return value
    return None


def _spare(path: Path) -> Path:
    return path.with_name(f"{path.name}.spare")
