"""The bundles on the cabinet's disk, and what it was last told."""

import json
import shutil
import threading
import zlib
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from vendsight.core.policy import Policy
from vendsight.edge.catalogue import Catalogue
from vendsight.edge.storage.damage import set_aside
from vendsight.edge.storage.spare import read_with_spare, was_written, write_with_spare


class Installed(BaseModel):
    version: int
    manifest_sha256: str


class Suspect(BaseModel):
    """A version that has not yet run for long, and how often the agent has died with it loaded."""

    version: int
    starts: int = 0


class State(BaseModel):
    good: list[Installed] = []  # the one to serve, then the one before it
    sequences: dict[str, int] = {}  # the newest release taken, for each fleet's first signing key
    signing_keys: dict[str, str] = {}  # the newest key of each fleet, which no older one may replace
    suspect: Suspect | None = None
    policy: Policy = Policy()
    catalogue: Catalogue = Catalogue()


class BundleStore:
    def __init__(self, home: Path, mend: bool = True) -> None:
        self._file, self._bundles = home / "state.json", home / "bundles"
        self._lock = threading.Lock()
        state = read_with_spare(self._file, _from_bytes, mend) if was_written(self._file) else State()
        self.state = state or State(catalogue=Catalogue(is_lost=True))
        if state is None and mend:
            with suppress(OSError):
                set_aside(self._file, "so is its spare; the server will say what to run and to sell")
                write_with_spare(self._file, _to_bytes(self.state))

    def folder(self, manifest_sha256: str) -> Path:
        return self._bundles / manifest_sha256

    def commit(self, installed: Installed, fleet: str, sequence: int) -> None:
        """From now on this bundle is the one to start from."""
        others = [item for item in self.state.good if item.manifest_sha256 != installed.manifest_sha256]
        self.change(good=[installed, *others[:1]], sequences=self.state.sequences | {fleet: sequence})

    def prune(self, *keep: str) -> None:
        wanted = {*keep, *(item.manifest_sha256 for item in self.state.good)}
        for folder in self._bundles.glob("*"):
            if folder.name not in wanted:
                shutil.rmtree(folder, ignore_errors=True)

    def change(self, **fields: object) -> None:
        with self._lock:
            if (state := self.state.model_copy(update=fields)) != self.state:
                write_with_spare(self._file, _to_bytes(state))
                self.state = state


def _to_bytes(state: State) -> bytes:
    fields = state.model_dump(mode="json")
    return json.dumps(fields | {"checksum": _checksum(fields)}, indent=1).encode()


def _from_bytes(data: bytes) -> State:
    state, fields = State.model_validate_json(data), json.loads(data)
    if "checksum" in fields and fields.pop("checksum") != _checksum(fields):  # agent format 1 has none
        raise ValueError("it does not match its checksum")
    return state


def _checksum(fields: object) -> int:
    return zlib.crc32(json.dumps(fields).encode())
