"""Finding a dataset's files from paths that were written on another machine."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path

from vendsight.core.errors import InputError

MAX_TEXT_BYTES = 1 << 30

_SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    if path.stat().st_size > limit:
        raise InputError(f"{path}: larger than {limit >> 20} MB")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def folded(text: str) -> str:
    """Text as case-blind file systems compare it."""
    return unicodedata.normalize("NFC", text).casefold()


def walk(folder: Path) -> list[Path]:
    """Every file below a folder, through links, without hidden files and archive litter."""
    files, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        base = Path(parent)
        if (real := base.resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        files += [base / name for name in sorted(names) if not name.startswith(".")]
    return files


def split_named(key: str) -> str | None:
    return _SPLIT_WORDS.get(key.lower())


def split_of(parts: Iterable[str]) -> str:
    """The split that the innermost telling part names, as `valid` and `instances_train2017` do."""
    words = [word for part in parts for word in re.findall("[a-z]+", part.lower())]
    return next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), "train")


class FileIndex:
    """Looks files up by name, ignoring letter case, the kind of slash and stale leading folders."""

    def __init__(self, files: Iterable[Path]) -> None:
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in files:
            self._by_name[folded(path.name)].append(path)

    def find(self, written: str, near: Path, split: str) -> Path:
        """Among namesakes, the one that shares most of the written path, then is nearest, then is in the split."""
        parts = folded(written).replace("\\", "/").split("/")
        found = self._by_name.get(parts[-1], [])
        if not found:
            raise InputError(f"the image {written!r} is missing")
        if len(found) == 1:
            return found[0]

        def fit(path: Path) -> tuple[int, int, bool]:
            tail = _shared(reversed(parts), (folded(part) for part in reversed(path.parts)))
            return tail, _shared(near.parts, path.parts), split_of(path.parts[-3:-1]) == split

        first, second = sorted(found, key=fit, reverse=True)[:2]
        if fit(first) == fit(second):
            raise InputError(f"the image {written!r} could be {first} or {second}")
        return first


def _shared(first: Iterable[str], second: Iterable[str]) -> int:
    return len(list(takewhile(bool, map(str.__eq__, first, second))))
