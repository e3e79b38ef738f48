"""Non-maximum suppression: from many overlapping candidates to one box for each product."""

from dataclasses import replace
from typing import Literal

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from vendsight.core import boxes
from vendsight.core.arrays import Array
from vendsight.core.detections import Detections


class Suppression(BaseModel):
    """`hard` drops a box that overlaps a better one; `xiou` lowers its score instead."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    method: Literal["hard", "xiou"] = "hard"
    threshold: float = Field(0.6, gt=0, lt=1)
    class_agnostic: bool = True  # otherwise two flavours on one bag would be billed twice
    max_detections: int = Field(300, ge=1)


def suppress(candidates: Detections, rule: Suppression, floor: float) -> Detections:
    """Thin each class to one box for each product. The survivors that still score `floor`, best first."""
    if not len(candidates):
        return candidates
    xyxy = candidates.xyxy.astype(np.float64)
    xyxy += candidates.class_id[:, None] * (np.ptp(xyxy) + 1)  # classes apart, so that they never overlap
    if rule.method == "hard":
        xywh = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])
        kept = cv2.dnn.NMSBoxes(xywh, candidates.confidence, 0.0, rule.threshold)
        return candidates[np.asarray(kept, dtype=np.int64)[: rule.max_detections]]
    order, scores = _decay(xyxy, candidates.confidence, rule, floor)
    return replace(candidates[order], confidence=scores)


def drop_rivals(ranked: Detections, rule: Suppression) -> Detections:
    """Where several classes claim one product, keep the most confident."""
    if not rule.class_agnostic or len(ranked) < 2:
        return ranked
    rivals = (boxes.iou(ranked.xyxy, ranked.xyxy) > rule.threshold) & (ranked.class_id[:, None] != ranked.class_id)
    kept = np.ones(len(ranked), bool)
    for row in np.flatnonzero(rivals.any(axis=1)):
        if kept[row]:
            kept[rivals[row]] = False
    strongest = np.maximum((rivals * ranked.confidence).max(axis=1), ranked.confidence - ranked.margin)
    return replace(ranked, rival=strongest)[kept]


def _decay(xyxy: Array, confidence: Array, rule: Suppression, floor: float) -> tuple[Array, Array]:
    """XIoU-NMS: with D = IoU − d²/c² against a kept box, a score is multiplied by 1 − D past the threshold."""
    alive, scores = np.arange(len(xyxy)), confidence.copy()
    kept: list[int] = []
    while len(alive) and len(kept) < rule.max_detections:
        best = alive[scores[alive].argmax()]
        kept.append(best)
        alive = alive[alive != best]
        overlap = boxes.distance_iou(xyxy[best][None], xyxy[alive])[0]
        scores[alive] *= np.where(overlap > rule.threshold, 1 - overlap, 1)
        alive = alive[scores[alive] >= floor]
    order = np.array(kept, dtype=np.int64)
    return order, scores[order]
