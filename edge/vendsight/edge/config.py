"""The agent's settings."""

from pathlib import Path

from pydantic import Field, field_validator
from pydantic_settings import SettingsConfigDict

from vendsight.core.policy import Policy
from vendsight.core.settings import Settings, default_home, load_home_settings


class EdgeSettings(Settings):
    model_config = SettingsConfigDict(env_prefix="VENDSIGHT_EDGE_", coerce_numbers_to_str=True)

    home: Path = Field(default_factory=lambda: default_home() / "edge")
    source: str | None = None  # a camera's number or path, a stream's URL, a video or a folder
    bundle: Path | None = None  # served until the first release arrives
    backend: str = "auto"
    daily_bytes: int | None = Field(None, ge=0)  # the lower of this and the server's policy holds
    spool_bytes: int = Field(200_000_000, ge=10_000)
    settle_frames: int = Field(10, ge=1)  # still frames of a video before it is sampled
    heartbeat_seconds: float = Field(60, gt=0)

    @field_validator("bundle")
    @classmethod
    def _expanded(cls, path: Path | None) -> Path | None:
        return path and path.expanduser()

    @property
    def credentials_file(self) -> Path:
        return self.home / "device.json"

    def budget(self, policy: Policy) -> int:
        return policy.daily_bytes if self.daily_bytes is None else min(policy.daily_bytes, self.daily_bytes)


def load_edge_settings(config: Path | None, home: Path | None, **given: object) -> EdgeSettings:
    return load_home_settings(EdgeSettings, "edge.toml", config, home, **given)
