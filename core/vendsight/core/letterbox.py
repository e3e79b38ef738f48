"""How a frame becomes the network's input, and how boxes come back."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image, Size

GREY = 114


@dataclass(frozen=True)
class Letterbox:
    """The long side is scaled to `imgsz`; the short side is padded only up to the next stride."""

    frame_wh: Size
    scaled_wh: Size
    input_wh: Size

    @classmethod
    @lru_cache(64)
    def fit(cls, frame_wh: Size, imgsz: int, stride: int) -> "Letterbox":
        ratio = imgsz / max(frame_wh)
        width, height = (max(round(side * ratio), 1) for side in frame_wh)
        return cls(frame_wh, (width, height), (math.ceil(width / stride) * stride, math.ceil(height / stride) * stride))

    @property
    def offset_xy(self) -> Size:
        return (self.input_wh[0] - self.scaled_wh[0]) // 2, (self.input_wh[1] - self.scaled_wh[1]) // 2

    def shrink(self, frame: Image) -> Image:
        """The frame at the detector's scale, unpadded."""
        return cv2.resize(frame, self.scaled_wh, interpolation=cv2.INTER_LINEAR)

    def apply(self, frame: Image, into: Image | None = None) -> Image:
        (left, top), (width, height) = self.offset_xy, self.scaled_wh
        image = np.empty((self.input_wh[1], self.input_wh[0], 3), np.uint8) if into is None else into
        image[:top] = image[top + height :] = image[:, :left] = image[:, left + width :] = GREY
        cv2.resize(
            frame, self.scaled_wh, image[top : top + height, left : left + width], interpolation=cv2.INTER_LINEAR
        )
        return image

    def to_input(self, frame_xyxy: Array) -> Array:
        return boxes.scale(frame_xyxy, self.frame_wh, self.scaled_wh) + np.array(self.offset_xy * 2, np.float32)

    def to_frame(self, input_xyxy: Array) -> Array:
        unpadded = input_xyxy - np.array(self.offset_xy * 2, np.float32)
        return boxes.clip(boxes.scale(unpadded, self.scaled_wh, self.frame_wh), self.frame_wh)
