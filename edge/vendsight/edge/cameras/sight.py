"""All of a cabinet's cameras at one moment."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from vendsight.core.arrays import Image
from vendsight.edge.cameras.camera import Camera, Settled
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
    scenes: dict[str, Settled] = field(default_factory=dict)  # of the cameras that can be believed
    frames: dict[str, Image] = field(default_factory=dict)
    marks: list[pb.Mark] = field(default_factory=list)


def look_now(cameras: Sequence[Camera], patience: float) -> Sight:
    """Waits for every camera to show a settled frame that was taken after this call."""
    sight, began = Sight(), time.monotonic()
    for camera in cameras:
        settled, fault = camera.wait_settled(began, began + patience)
        if settled:
            sight.frames[camera.name] = settled.frame.image
        if fault or not settled:
            sight.marks.append(pb.Mark(doubt=fault, camera=camera.name, detail=_FAULTS[fault]))
        else:
            sight.scenes[camera.name] = settled
    return sight
