"""Damaged files are kept aside under a name that says when. The fleet hears of them for a week."""

import logging
import time
from contextlib import suppress
from pathlib import Path

log = logging.getLogger(__name__)

_MOST_KEPT = 3  # of each file, so that a failing disk is not filled too
_REPORTED_SECONDS = 7 * 86400


def set_aside(path: Path, cause: object) -> Path:
    """A file that has vanished leaves an empty one."""
    log.error("%s is damaged (%s). It is kept aside, and made anew.", path, cause)
    for old in sorted(path.parent.glob(f"{path.name}.damaged-*[0-9]"), reverse=True)[_MOST_KEPT - 1 :]:
        for part in path.parent.glob(f"{old.name}*"):
            part.unlink()
    aside = path.with_name(f"{path.name}.damaged-{time.time_ns()}")
    for ending in ("", "-wal", "-shm"):  # SQLite's log holds a database's newest writes
        with suppress(FileNotFoundError):
            Path(f"{path}{ending}").rename(f"{aside}{ending}")
    with suppress(OSError):
        aside.touch()
    return aside


def damaged_lately(home: Path) -> list[str]:
    parts = [path.name.rpartition(".damaged-") for path in home.glob("*.damaged-*")]
    since = time.time() - _REPORTED_SECONDS
    return sorted({name for name, _, when in parts if when.isdecimal() and int(when) / 1e9 > since})
