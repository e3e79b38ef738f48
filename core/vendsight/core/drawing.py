"""Boxes drawn on a frame."""

from collections.abc import Sequence

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Image
from vendsight.core.detections import Detections
from vendsight.core.detector import Detector
from vendsight.core.images import size_of
from vendsight.core.letterbox import Letterbox


def draw_detections(frame: Image, detections: Detections, names: Sequence[str]) -> Image:
    """A copy of the frame with each box, its class and its confidence."""
    picture = frame.copy()
    unit = max(frame.shape[:2]) / 640
    for xyxy, confidence, class_id in zip(detections.xyxy, detections.confidence, detections.class_id, strict=True):
        x1, y1, x2, y2 = (round(float(value)) for value in xyxy)
        hue = np.array([[[int(class_id) * 47 % 180, 150, 255]]], np.uint8)
        colour = cv2.cvtColor(hue, cv2.COLOR_HSV2BGR)[0, 0].tolist()
        cv2.rectangle(picture, (x1, y1), (x2, y2), colour, max(round(2 * unit), 1))
        name = names[class_id] if names[class_id].isascii() else f"class {class_id}"  # OpenCV 4's font is ASCII
        text, size, weight = f"{name} {confidence:.2f}", max(0.45 * unit, 0.33), max(round(unit), 1)
        (width, height), descent = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, size, weight)
        left = max(min(x1, frame.shape[1] - width), 0)
        cv2.rectangle(picture, (left, y1), (left + width, y1 + height + descent), colour, cv2.FILLED)
        cv2.putText(picture, text, (left, y1 + height), cv2.FONT_HERSHEY_SIMPLEX, size, (0, 0, 0), weight, cv2.LINE_AA)
    return picture


def side_by_side(frame: Image, detectors: Sequence[Detector], side: int = 480) -> Image:
    """One frame as each detector sees it, from left to right."""
    size = Letterbox.fit(size_of(frame), side, 1).scaled_wh
    pictures = []
    for detector in detectors:
        found = detector(frame)
        scaled = found.moved(boxes.scale(found.xyxy, size_of(frame), size))
        pictures.append(draw_detections(cv2.resize(frame, size), scaled, detector.names))
    return np.hstack([cv2.copyMakeBorder(picture, 0, 0, 2, 2, cv2.BORDER_CONSTANT) for picture in pictures])
