"""What a simulation is asked to do."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Scenario:
    bundle: Path
    data: Path
    field: Path
    teacher: bool = False
    reviews: int = 170
    wrong: float = 0
    rounds: int = 1
    seed: int = 0
    round_settings: Mapping[str, Any] | None = None  # in place of the server's own
    console: str | None = None  # where the console listens
