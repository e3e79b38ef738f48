"""Whether the shelves at a visit's close can still be taken for what its own customer left.

They cannot if the door stayed open too long, if the agent was long away, or if an earlier try at closing failed.
A small file carries the opening's moment over a restart. It is deleted at the first try, which works on a full disk.
"""

from contextlib import suppress
from pathlib import Path

from vendsight.edge.visits.uptime import boot_id, uptime

_RESTART_SECONDS = 300  # from the opening; a supervisor restarts an agent in seconds, and a customer is done in minutes


class DoorTimer:
    def __init__(self, home: Path, abandon_seconds: float) -> None:
        self._file, self._abandon_seconds = home / "visit.open", abandon_seconds
        self._opened_at, self._interruption = uptime(), ""

    @property
    def is_overdue(self) -> bool:
        return uptime() - self._opened_at > self._abandon_seconds

    def start(self, key: str) -> None:
        self._opened_at, self._interruption = uptime(), ""
        with suppress(OSError):
            self._file.write_text(f"{_label(key)}{self._opened_at:.1f}\n")

    def resume(self, key: str) -> None:
        """For a visit that was open when the agent last ran."""
        try:
            text = self._file.read_text()
            self._opened_at = float(text.removeprefix(_label(key)))
        except (OSError, ValueError):
            self._interruption = "the box restarted during the visit, or the agent stopped while closing it"
            return
        if not 0 <= uptime() - self._opened_at + 0.1 < _RESTART_SECONDS:
            self._interruption = "the agent was away for long during the visit"

    def stop(self) -> str:
        """Why this try at closing needs a person, if it does."""
        interruption = "the controller did not close the visit in time" if self.is_overdue else self._interruption
        self._interruption = "the first try at closing the visit failed"
        with suppress(OSError):
            self._file.unlink()
        return interruption


def _label(key: str) -> str:
    return f"{key} {boot_id()} "
