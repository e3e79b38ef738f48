"""All of a cabinet's cameras at one moment."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from vendsight.core.arrays import Image
from vendsight.core.detections import Detections
from vendsight.core.errors import StateError
from vendsight.edge.baskets.basket import compare, count_stock
from vendsight.edge.baskets.view import View, look
from vendsight.edge.cameras.camera import Camera, Settled
from vendsight.edge.fleet.catalogue import Catalogue
from vendsight.edge.fleet.updater import Serving
from vendsight.protos.v1 import basket_pb2 as pb

_FAULTS = {
    pb.DOUBT_MOVEMENT: "the scene would not settle; a hand may be in view",
    pb.DOUBT_CAMERA_COVERED: "the picture is blank; the camera may be covered",
    pb.DOUBT_CAMERA_DARK: "the picture is dark",
    pb.DOUBT_CAMERA_FROZEN: "the camera repeats one picture",
    pb.DOUBT_CAMERA_MISSING: "the camera sends no frames",
}


@dataclass
class Sight:
    version: int
    views: dict[str, View] = field(default_factory=dict)  # of the cameras that can be believed
    frames: dict[str, Image] = field(default_factory=dict)
    marks: list[pb.Mark] = field(default_factory=list)


class Shelves:
    def __init__(
        self,
        cameras: Sequence[Camera],
        serving: Callable[[], Serving | None],
        catalogue: Callable[[], Catalogue],
        settle_seconds: float,
    ) -> None:
        self._cameras, self._serving, self.catalogue, self._settle_seconds = cameras, serving, catalogue, settle_seconds
        self._views: dict[str, tuple[Settled, Serving, View]] = {}

    def now(self) -> Sight:
        """Waits for every camera to show a settled frame that was taken after this call."""
        if (serving := self._serving()) is None or not self._cameras:
            raise StateError("the agent has no camera" if serving else "no release has arrived yet")
        sight, began = Sight(serving.version), time.monotonic()
        for camera in self._cameras:
            settled, fault = camera.wait_settled(began, began + self._settle_seconds)
            if settled:
                sight.frames[camera.name] = settled.frames[-1].image
            if fault or not settled:
                sight.marks.append(pb.Mark(doubt=fault, camera=camera.name, detail=_FAULTS[fault]))
            else:
                sight.views[camera.name] = self.view(camera, settled, serving)
        return sight

    def before_visit(self) -> Sight:
        """As `now`, but if a shelf was moving already, what left it meanwhile must not go unnoticed."""
        moving = [(camera, camera.last_settled) for camera in self._cameras if not camera.settled]
        sight, serving = self.now(), self._serving()
        earlier = {camera.name: self.view(camera, last, serving) for camera, last in moving if last and serving}
        if any(line.taken for line in compare(earlier, sight.views, pb.VISIT_KIND_SERVICE, self.catalogue()).lines):
            sight.marks.append(pb.Mark(doubt=pb.DOUBT_MOVEMENT, detail="products were leaving as the visit was opened"))
        return sight

    def view(self, camera: Camera, settled: Settled, serving: Serving, newest: Sequence[Detections] = ()) -> View:
        """Voted once for each scene and version. `newest` holds the last frame's objects, if they are known."""
        known = self._views.get(camera.name)
        if known is None or known[0] is not settled or known[1] is not serving:
            frames = [frame.image for frame in reversed(settled.frames)]
            self._views[camera.name] = known = settled, serving, look(serving.detector, frames, newest)
        return known[2]

    def stock(self) -> list[pb.Line]:
        """As last seen, without waiting."""
        return count_stock([view for _, _, view in list(self._views.values())], self.catalogue())
