"""The agent's settings."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, field_validator, model_validator
from pydantic_settings import SettingsConfigDict

from vendsight.core.policy import Policy
from vendsight.core.settings import Section, Settings, default_home, load_home_settings

Fraction = Annotated[float, Field(ge=0, le=1)]


class Fisheye(Section):
    """As OpenCV's fisheye calibration gives them, in the camera's own pixels."""

    focal: tuple[Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0)]]
    centre: tuple[float, float]
    distortion: tuple[float, float, float, float]


class CameraSettings(Section):
    """Applied in this order: fisheye, rotation, region."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str = Field("camera", pattern=r"^\w[\w .-]{0,39}$")
    source: str = Field(min_length=1)  # a camera's number or path, a URL, a GStreamer pipeline, a video or a folder
    fisheye: Fisheye | None = None
    rotate: Literal[0, 90, 180, 270] = 0  # clockwise
    region: tuple[Fraction, Fraction, Fraction, Fraction] = (0, 0, 1, 1)  # x1, y1, x2, y2

    @field_validator("region")
    @classmethod
    def _has_area(cls, region: tuple[float, ...]) -> tuple[float, ...]:
        if min(region[2] - region[0], region[3] - region[1]) < 0.02:
            raise ValueError("expected x1, y1, x2, y2 as fractions, with x1 left of x2 and y1 above y2")
        return region


class VisitSettings(Section):
    settle_seconds: float = Field(3, gt=0, le=60)  # how long a closed door waits for a still scene
    abandon_minutes: float = Field(120, gt=0)  # an open visit is then closed and marked, so that it blocks nothing
    keep_frames_days: float = Field(30, ge=0)
    keep_frames_bytes: int = Field(2_000_000_000, ge=0)


class EdgeSettings(Settings):
    model_config = SettingsConfigDict(env_prefix="VENDSIGHT_EDGE_", coerce_numbers_to_str=True)

    home: Path = Field(default_factory=lambda: default_home() / "edge")
    source: str | None = None  # one camera, in place of `cameras`
    cameras: list[CameraSettings] = Field([], max_length=32)
    bundle: Path | None = None  # served until the first release arrives
    backend: str = "auto"
    api: str | None = None  # a socket's path, a loopback HOST:PORT, or "off"; by default agent.sock in the home
    metrics: str | None = None  # HOST:PORT
    daily_bytes: int | None = Field(None, ge=0)  # the lower of this and the server's policy holds
    spool_bytes: int = Field(200_000_000, ge=10_000)
    settle_frames: int = Field(5, ge=1)  # still frames after which a scene has settled
    refresh_seconds: float = Field(5, ge=0)  # for watchers, an unchanged scene is detected again this often
    heartbeat_seconds: float = Field(60, gt=0, le=120)
    answer_seconds: float = Field(15, gt=0)  # how often the server is asked about doubtful objects
    prove_seconds: float = Field(300, ge=0)  # a new version that runs this long is no longer blamed for crashes
    visits: VisitSettings = VisitSettings()

    @field_validator("bundle")
    @classmethod
    def _expanded(cls, path: Path | None) -> Path | None:
        return path and path.expanduser()

    @model_validator(mode="after")
    def _cameras_differ(self) -> "EdgeSettings":
        if self.source:
            self.cameras = [CameraSettings(source=self.source)]
        if len({camera.name.casefold() for camera in self.cameras}) < len(self.cameras):
            raise ValueError("give each camera a name of its own")
        return self

    @property
    def credentials_file(self) -> Path:
        return self.home / "device.json"

    @property
    def api_address(self) -> str:
        return self.api or str(self.home / "agent.sock")

    def budget(self, policy: Policy) -> int:
        return policy.daily_bytes if self.daily_bytes is None else min(policy.daily_bytes, self.daily_bytes)


def load_edge_settings(config: Path | None, home: Path | None, **given: object) -> EdgeSettings:
    return load_home_settings(EdgeSettings, "edge.toml", config, home, **given)
