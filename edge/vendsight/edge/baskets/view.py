"""A settled shelf as the detector sees it, voted over several frames. No I/O."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.detections import Detections
from vendsight.core.detector import Detector
from vendsight.core.images import size_of

FLOOR = 0.2
_DOUBT = 0.28  # less than this, over all the frames, is not even a doubt
_SAME_OBJECT = 0.5  # IoU between frames
_CLOSE_CALL = 0.3  # between the two best classes


@dataclass(frozen=True, eq=False)
class View:
    """Boxes are in the pixels of `image`, which is the frame at the detector's scale."""

    image: Image
    xyxy: Array
    names: Array  # class names
    confidence: Array
    sure: Array  # over its threshold, as one class, in every frame
    look_alike: Array

    def to_bytes(self) -> bytes:
        np.savez(file := io.BytesIO(), **vars(self))
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "View":
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return cls(**arrays)


def look(detector: Detector, frames: Sequence[Image], seen: Sequence[Detections] = ()) -> View:
    """`seen` holds the objects of those frames, from the first, that have been detected already."""
    floor = min(FLOOR, *detector.manifest.thresholds)
    found = [*seen, *(detector.objects(frame, floor) for frame in frames[len(seen) :])]
    letterbox = detector.letterbox(size_of(frames[-1]))
    objects = _tracks([each[each.confidence >= floor] for each in found])
    xyxy, class_id, confidence, sure, look_alike = [], [], [], [], []
    for track in objects:
        votes = np.bincount(track.class_id, track.confidence)
        if votes.sum() / len(found) < _DOUBT and not len(track.above(detector.thresholds)):
            continue
        xyxy.append(track.xyxy.mean(axis=0))
        class_id.append(votes.argmax())
        confidence.append(votes.max() / len(found))
        sure.append(len(track.above(detector.thresholds)) == len(found) and np.count_nonzero(votes) == 1)
        look_alike.append(
            np.count_nonzero(votes) > 1
            or ((track.margin < _CLOSE_CALL).any() and (track.confidence - track.margin >= floor).any())
        )
    return View(
        letterbox.shrink(frames[-1]),
        boxes.scale(np.array(xyxy).reshape(-1, 4), letterbox.frame_wh, letterbox.scaled_wh),
        np.array(detector.names)[np.array(class_id, int)],
        np.array(confidence, np.float32),
        np.array(sure, bool),
        np.array(look_alike, bool),
    )


def _tracks(frames: Sequence[Detections]) -> list[Detections]:
    """Each object's detections, at most one from each frame."""
    tracks: list[list[tuple[Detections, int]]] = []
    for found in frames:
        places = np.array([first.xyxy[row] for (first, row), *_ in tracks]).reshape(-1, 4)
        paired = dict(boxes.pair_up(boxes.iou(found.xyxy, places), _SAME_OBJECT))
        for row in range(len(found)):
            if row in paired:
                tracks[paired[row]].append((found, row))
            else:
                tracks.append([(found, row)])
    fields = [
        [
            (each.xyxy[row], each.confidence[row], each.class_id[row], each.confidence[row] - each.margin[row])
            for each, row in track
        ]
        for track in tracks
    ]
    return [Detections(*map(np.array, zip(*rows, strict=True))) for rows in fields]
