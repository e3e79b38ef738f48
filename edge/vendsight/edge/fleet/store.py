"""The bundles on the cabinet's disk, and what it was last told."""

import logging
import shutil
import threading
from pathlib import Path

from pydantic import BaseModel, ValidationError

from vendsight.core.files import write_atomic
from vendsight.core.policy import Policy
from vendsight.edge.catalogue import Catalogue

log = logging.getLogger(__name__)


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
    def __init__(self, home: Path) -> None:
        self._file, self._bundles = home / "state.json", home / "bundles"
        self._lock = threading.Lock()
        try:
            self.state = State.model_validate_json(self._file.read_bytes()) if self._file.exists() else State()
        except ValidationError:
            log.error("%s is damaged; waiting for the server to say what to run.", self._file)
            self.state = State()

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
                write_atomic(self._file, state.model_dump_json(indent=1).encode())
                self.state = state
