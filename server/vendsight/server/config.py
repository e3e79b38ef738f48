"""The server's settings. Every one has a default."""

import re
from pathlib import Path

from pydantic import Field, field_validator
from pydantic_settings import SettingsConfigDict

from vendsight.core.policy import Policy
from vendsight.core.settings import Section, Settings, default_home
from vendsight.server.schedule import cron_trigger


def check_address(address: str) -> str:
    match = re.fullmatch(r"([\w.-]{1,253}|\[[0-9a-fA-F:]+\]):(\d{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise ValueError(f"expected HOST:PORT, got {address!r}")
    return address


class RoundSettings(Section):
    interval_minutes: float = Field(60, gt=0, le=1e6)
    cron: str | None = None  # in the server's time zone; replaces the interval
    min_new_labels: int = Field(50, ge=1)
    steps: int = Field(200, ge=1, le=1_000_000)  # for the head
    deep: bool = True  # whether all layers may be tuned when the head leaves classes weak
    deep_steps: int = Field(400, ge=1, le=1_000_000)
    max_samples: int = Field(5000, ge=1)
    lease_seconds: float = Field(120, gt=0)
    seed: int = Field(0, ge=0, lt=2**62)

    @field_validator("cron")
    @classmethod
    def _parses(cls, cron: str | None) -> str | None:
        if cron:
            cron_trigger(cron)
        return cron


class TeacherSettings(Section):
    enabled: bool = True
    model: str = "facebook/dinov2-small"  # on Hugging Face, or a folder on the trainer's machine


class ServerSettings(Settings):
    model_config = SettingsConfigDict(env_prefix="VENDSIGHT_SERVER_")

    home: Path = Field(default_factory=default_home)
    listen: str = "127.0.0.1:7443"
    advertise: str | None = None  # the address that tokens carry, if cabinets reach the server by another
    rounds: RoundSettings = RoundSettings()
    teacher: TeacherSettings = TeacherSettings()
    sampling: Policy = Policy()

    @field_validator("listen", "advertise")
    @classmethod
    def _is_an_address(cls, address: str | None) -> str | None:
        return None if address is None else check_address(address)
