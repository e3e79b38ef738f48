"""Detections on every frame, for whoever watches. Baskets and samples need only settled scenes, and do not use them."""

from dataclasses import dataclass

from vendsight.core.change import GatedDetector
from vendsight.core.detections import Detections
from vendsight.edge.cameras.sources import Frame
from vendsight.edge.current import Current, Serving
from vendsight.edge.signal import Signal


@dataclass(frozen=True, eq=False)
class Seen:
    camera: str
    frame: Frame
    serving: Serving
    products: Detections


class Watch:
    def __init__(self, current: Current, refresh_seconds: float) -> None:
        self._current, self._refresh_seconds = current, refresh_seconds
        self._gated: dict[str, tuple[Serving, GatedDetector]] = {}
        self.seen = Signal[Seen]()

    def show(self, camera: str, frame: Frame) -> None:
        if not self.seen or (serving := self._current.serving) is None:
            return
        if camera not in self._gated or self._gated[camera][0] is not serving:
            self._gated[camera] = serving, GatedDetector(serving.detector, self._refresh_seconds)
        detect = serving.detector if frame.is_still else self._gated[camera][1]
        self.seen.send(Seen(camera, frame, serving, detect(frame.image)))
