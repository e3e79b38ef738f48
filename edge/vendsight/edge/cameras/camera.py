"""One camera's running state: its newest frame, whether the scene has settled, and whether it can be believed."""

import math
import threading
import time
from dataclasses import dataclass, replace

import cv2

from vendsight.core.change import ChangeGate, Outline
from vendsight.edge.cameras.lens import Lens
from vendsight.edge.cameras.sources import Frame
from vendsight.edge.config import CameraSettings
from vendsight.edge.signal import Signal
from vendsight.protos.v1 import basket_pb2 as pb

_SILENT_SECONDS, _FROZEN_SECONDS = 3, 30
_STARTING_SECONDS = 60  # to open, and for its exposure to settle
_DARK, _BLANK = 25, 3  # the brightest cells' level; the spread of the cells


@dataclass(frozen=True, eq=False)
class Settled:
    """A scene at rest. A new one is made only when something has changed."""

    frame: Frame
    number: int  # counts up on each camera
    fault: pb.Doubt.ValueType


class Camera:
    def __init__(self, settings: CameraSettings, settle_frames: int) -> None:
        self.name, self.source, self._lens = settings.name, settings.source, Lens(settings)
        self.frames = 0
        self.newest: Frame | None = None
        self.settled: Settled | None = None  # None while the scene moves
        self.scenes = Signal[Settled]()  # each one that can be believed
        self._needed, self._still_for = settle_frames, 0
        self._movement = ChangeGate(refresh_seconds=math.inf)
        self._fault = pb.DOUBT_CAMERA_MISSING  # of the newest picture
        self._seen_at = self._alive_at = -math.inf
        self._photographs_until = math.inf  # a watched folder may hold a newer one that has not been read
        self._news = threading.Condition()
        self._starting_until = time.monotonic() + _STARTING_SECONDS

    def see(self, frame: Frame) -> Frame:
        """Take a frame, and return it as the lens leaves it. A photograph is settled at once."""
        frame = replace(frame, image=self._lens(frame.image))
        outline, scene = Outline.of(frame.image), None
        with self._news:
            last, self.newest, self._fault = self.newest, frame, picture_fault(outline)
            self.frames, self._seen_at = self.frames + 1, time.monotonic()
            if last is None or not _are_identical(frame, last):  # a real sensor never repeats itself
                self._alive_at = self._seen_at - frame.age
            if self._movement.admits(outline):
                self._still_for, self.settled = 0, None
            self._still_for += 1
            if self.settled is None and (frame.is_still or self._still_for >= self._needed):
                self.settled = scene = Settled(frame, self.frames, self._fault)
            self._news.notify_all()
        if scene and not scene.fault:
            self.scenes.send(scene)
        return frame

    def note_opening(self) -> None:
        self._starting_until = time.monotonic() + _STARTING_SECONDS

    def caught_up(self, moment: float) -> None:
        with self._news:
            self._photographs_until = moment
            self._news.notify_all()

    def wait_settled(self, since: float, until: float) -> tuple[Settled | None, pb.Doubt.ValueType]:
        """The scene after `since`, and what is wrong with it. The last photograph of a folder stands for now."""

        def is_ready() -> bool:
            if self.settled is None:
                return False
            return (self._photographs_until if self.settled.frame.is_still else self._alive_at) >= since

        with self._news:
            if self._news.wait_for(is_ready, until - time.monotonic()):
                return self.settled, self._fault
            if self._seen_at < since or time.monotonic() - self._seen_at > (until - since) / 2:
                return None, pb.DOUBT_CAMERA_MISSING
            frozen = pb.DOUBT_CAMERA_FROZEN if self._alive_at < since else pb.DOUBT_MOVEMENT
            return None, self._fault or frozen

    def status(self) -> pb.CameraStatus:
        with self._news:
            now, fault = time.monotonic(), self._fault
            if not (self.newest and self.newest.is_still):
                fault = fault or (pb.DOUBT_CAMERA_FROZEN if now - self._alive_at > _FROZEN_SECONDS else fault)
                fault = pb.DOUBT_CAMERA_MISSING if now - self._seen_at > _SILENT_SECONDS else fault
            if not fault:
                self._starting_until = -math.inf
            return pb.CameraStatus(name=self.name, fault=fault, frames=self.frames, starting=now < self._starting_until)


def picture_fault(outline: Outline) -> pb.Doubt.ValueType:
    if outline.coarse.max() < _DARK:
        return pb.DOUBT_CAMERA_DARK
    return pb.DOUBT_CAMERA_COVERED if cv2.meanStdDev(outline.coarse)[1].max() < _BLANK else pb.DOUBT_UNSPECIFIED


def _are_identical(first: Frame, second: Frame) -> bool:
    return first.image.shape == second.image.shape and not cv2.norm(first.image[::16], second.image[::16], cv2.NORM_INF)
