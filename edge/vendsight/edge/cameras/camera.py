"""One camera's running state: its newest frame, whether the scene has settled, and whether it can be believed."""

import threading
import time
from collections import deque
from dataclasses import dataclass

import cv2

from vendsight.core.change import ChangeGate, Outline
from vendsight.edge.cameras.lens import Lens
from vendsight.edge.cameras.sources import Frame
from vendsight.edge.config import CameraSettings
from vendsight.protos.v1 import basket_pb2 as pb

VOTES = 3  # frames of a settled scene that are detected
_SILENT_SECONDS, _FROZEN_SECONDS = 3, 30
_DARK, _BLANK = 25, 3  # the brightest cells' level; the spread of the cells


@dataclass(frozen=True, eq=False)
class Settled:
    """A scene at rest. A new one is made only when something has changed."""

    frames: list[Frame]
    outline: Outline


class Camera:
    def __init__(self, settings: CameraSettings, settle_frames: int, refresh_seconds: float) -> None:
        self.name, self.source, self.lens = settings.name, settings.source, Lens(settings)
        self.gate = ChangeGate(refresh_seconds)
        self.frames = 0
        self.settled: Settled | None = None  # None while the scene moves
        self.last_settled: Settled | None = None
        self._needed, self._still_for = settle_frames, 0
        self._recent: deque[Frame] = deque(maxlen=VOTES)
        self._resting: Outline | None = None  # the first of the still frames, so that slow movement adds up
        self._newest: Outline | None = None
        self._seen_at = self._alive_at = -float("inf")
        self._photographs_until = float("inf")  # a watched folder may hold a newer one that has not been read
        self._news = threading.Condition()

    def see(self, frame: Frame, outline: Outline) -> bool:
        """Whether a new scene has just settled. A photograph is settled at once."""
        with self._news:
            self.frames, self._seen_at = self.frames + 1, time.monotonic()
            if not self._recent or not _are_identical(frame, self._recent[-1]):  # a real sensor never repeats itself
                self._alive_at = self._seen_at - frame.age
            if outline.differs(self._resting) or (self._recent and frame.image.shape != self._recent[-1].image.shape):
                self._resting, self._still_for, self.settled = outline, 0, None
                self._recent.clear()
            self._recent.append(frame)
            self._newest, self._still_for = outline, self._still_for + 1
            is_new = self.settled is None and (frame.is_still or self._still_for >= self._needed)
            if is_new:
                self.settled = self.last_settled = Settled(list(self._recent), outline)
            self._news.notify_all()
        return is_new

    def caught_up(self, moment: float) -> None:
        with self._news:
            self._photographs_until = moment
            self._news.notify_all()

    def wait_settled(self, since: float, until: float) -> tuple[Settled | None, pb.Doubt.ValueType]:
        """The scene after `since`, and what is wrong with it. The last photograph of a folder stands for now."""

        def is_ready() -> bool:
            if self.settled is None:
                return False
            return (self._photographs_until if self._recent[-1].is_still else self._alive_at) >= since

        with self._news:
            if self._news.wait_for(is_ready, until - time.monotonic()):
                return self.settled, picture_fault(self._newest)
            if self._seen_at < since or time.monotonic() - self._seen_at > (until - since) / 2:
                return None, pb.DOUBT_CAMERA_MISSING
            frozen = pb.DOUBT_CAMERA_FROZEN if self._alive_at < since else pb.DOUBT_MOVEMENT
            return None, picture_fault(self._newest) or frozen

    def status(self) -> pb.CameraStatus:
        with self._news:
            now, fault = time.monotonic(), picture_fault(self._newest)
            if not (self._recent and self._recent[-1].is_still):
                fault = fault or (pb.DOUBT_CAMERA_FROZEN if now - self._alive_at > _FROZEN_SECONDS else fault)
                fault = pb.DOUBT_CAMERA_MISSING if now - self._seen_at > _SILENT_SECONDS else fault
            return pb.CameraStatus(name=self.name, fault=fault, frames=self.frames)


def picture_fault(outline: Outline | None) -> pb.Doubt.ValueType:
    if outline is None:
        return pb.DOUBT_CAMERA_MISSING
    if outline.coarse.max() < _DARK:
        return pb.DOUBT_CAMERA_DARK
    return pb.DOUBT_CAMERA_COVERED if cv2.meanStdDev(outline.coarse)[1].max() < _BLANK else pb.DOUBT_UNSPECIFIED


def _are_identical(first: Frame, second: Frame) -> bool:
    return first.image.shape == second.image.shape and not cv2.norm(first.image[::16], second.image[::16], cv2.NORM_INF)
