"""The server's settings. Every one has a default."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import SettingsConfigDict

from vendsight.core.policy import Policy
from vendsight.core.settings import Section, Settings, default_home
from vendsight.server.schedule import cron_trigger

Share = Annotated[float, Field(gt=0, le=1)]


def check_address(address: str) -> str:
    match = re.fullmatch(r"([\w.-]{1,253}|\[[0-9a-fA-F:]+\]):(\d{1,5})", address)
    if not match or int(match[2]) > 65535:
        raise ValueError(f"expected HOST:PORT, got {address!r}")
    return address


class RoundSettings(Section):
    interval_minutes: float = Field(60, gt=0, le=1e6)
    cron: str | None = None  # in the server's time zone; replaces the interval
    min_new_labels: int = Field(30, ge=1)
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


class RolloutSettings(Section):
    canary: Share = 0.1  # of the devices that are online, and at least one
    stages: list[Share] = Field([0.3])  # shares that serve it after the canaries and before everyone
    soak_seconds: float = Field(300, ge=0)  # for each stage
    enough_scenes: int = Field(20, ge=1)  # canaries that have compared this many need not soak
    patience_seconds: float = Field(900, gt=0)  # a device that has said nothing for this long is not waited for
    max_slowdown: float = Field(1.6, gt=1)
    manual_approval: bool = False  # of versions that rounds make


class RetentionSettings(Section):
    unlabelled_days: float = Field(30, gt=0)
    max_samples: int = Field(2_000_000, ge=1)
    versions: int = Field(10, ge=0)  # whose files are kept, besides those in use
    visit_days: float = Field(730, gt=0)


class ConsoleSettings(Section):
    listen: str | None = "127.0.0.1:7480"
    certificate: Path | None = None  # with `key`, for TLS
    key: Path | None = None
    behind_proxy: bool = False  # something else does the TLS

    @field_validator("listen")
    @classmethod
    def _is_an_address(cls, address: str | None) -> str | None:
        return None if address in (None, "off") else check_address(str(address))


class ServerSettings(Settings):
    model_config = SettingsConfigDict(env_prefix="VENDSIGHT_SERVER_")

    home: Path = Field(default_factory=default_home)
    listen: str = Field("127.0.0.1:7443", min_length=1)
    advertise: str | None = None  # the address that tokens carry, if cabinets reach the server by another
    trainer_home: Path | None = None  # where trainer.json is written, so that a trainer need not see this folder
    metrics: str | None = None
    database: SecretStr | None = None  # postgresql://...; by default SQLite in the home
    blobs: SecretStr | None = None  # s3://bucket/prefix?endpoint=...; by default a folder in the home
    webhook: SecretStr | None = None
    offline_minutes: float = Field(15, gt=0)
    review_backlog: int = Field(2000, ge=1)
    renew_days: float = Field(30, gt=0)  # the age at which a device's certificate is renewed
    device_calls_per_second: float = Field(20, gt=0)  # with bursts of ten seconds' worth
    console: ConsoleSettings = ConsoleSettings()
    rounds: RoundSettings = RoundSettings()
    teacher: TeacherSettings = TeacherSettings()
    sampling: Policy = Policy()
    rollout: RolloutSettings = RolloutSettings()
    retention: RetentionSettings = RetentionSettings()

    @field_validator("listen", "advertise", "metrics")
    @classmethod
    def _is_an_address(cls, address: str | None) -> str | None:
        return address and check_address(address)

    @field_validator("webhook")
    @classmethod
    def _is_http(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not re.match("https?://", url.get_secret_value()):
            raise ValueError("expected an http or https URL")
        return url
