"""What the cabinet works with at this moment. The fleet sets it, and every other part reads it."""

from dataclasses import dataclass, field

from vendsight.core.bundle import Bundle
from vendsight.core.detector import Detector
from vendsight.core.errors import StateError
from vendsight.core.policy import Policy
from vendsight.core.recognition.recogniser import Recogniser
from vendsight.edge.catalogue import Catalogue
from vendsight.edge.signal import Signal


@dataclass(frozen=True, eq=False)
class Serving:
    detector: Detector
    recogniser: Recogniser | None
    version: int  # 0 for the bundle named in the settings

    @classmethod
    def load(cls, bundle: Bundle, backend: str, version: int) -> "Serving":
        return cls(Detector.load(bundle, backend), Recogniser.load(bundle), version)


@dataclass
class Current:
    catalogue: Catalogue
    policy: Policy
    serving: Serving | None = None  # read once for each piece of work, so that a swap falls between two
    swapped: Signal[Serving] = field(default_factory=Signal)

    def serve(self, serving: Serving) -> None:
        self.serving = serving
        self.swapped.send(serving)

    def required(self) -> Serving:
        if (serving := self.serving) is None:
            raise StateError("no release has arrived yet")
        return serving
