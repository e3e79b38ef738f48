"""The sampling policy: set on the server, followed by devices, and their default until they hear it."""

from pydantic import Field, model_validator

from vendsight.core.settings import Section
from vendsight.protos.v1.device_pb2 import SamplingPolicy


class Policy(Section):
    low: float = Field(0.1, ge=0.01, le=1)
    high: float = Field(0.8, gt=0, le=1)
    confident_share: float = Field(0.1, ge=0, le=1)  # confident is not always correct
    daily_bytes: int = Field(5_000_000, ge=0, lt=2**63)
    audit_frames: int = Field(0, ge=0, le=10_000)  # whole frames a day, from each cabinet

    @model_validator(mode="after")
    def _is_a_range(self) -> "Policy":
        if self.low >= self.high:
            raise ValueError("`low` must be under `high`")
        return self

    def to_wire(self) -> SamplingPolicy:
        return SamplingPolicy(**self.model_dump())

    @classmethod
    def from_wire(cls, policy: SamplingPolicy) -> "Policy":
        return cls(**{name: round(getattr(policy, name), 6) for name in cls.model_fields})
