"""From a frame to products: the one path that cabinets, `detect`, `eval` and the gate all take."""

from pathlib import Path

import numpy as np

from vendsight.core.arrays import Image, Size
from vendsight.core.backend import Backend, open_backend
from vendsight.core.bundle import Bundle
from vendsight.core.detections import Detections
from vendsight.core.errors import InputError
from vendsight.core.images import size_of
from vendsight.core.letterbox import Letterbox
from vendsight.core.nms import drop_rivals, suppress

_MAX_CANDIDATES = 3000


class Detector:
    """`Detector.load(bundle)(frame_bgr)` gives the products that reach the bundle's thresholds."""

    def __init__(self, bundle: Bundle, backend: Backend) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self.names = bundle.manifest.names
        self.thresholds = np.array(bundle.manifest.thresholds, np.float32)
        self._backend = backend

    @classmethod
    def load(cls, bundle: str | Path, backend: str = "auto") -> "Detector":
        """Check the bundle's hashes and start the best back end that passes its probe."""
        opened = Bundle.open(bundle)
        return cls(opened, open_backend(opened, backend))

    @property
    def backend(self) -> str:
        """What really runs the network: `tensorrt`, `cuda` or `cpu`."""
        return self._backend.name

    def __call__(self, frame_bgr: Image) -> Detections:
        return self.objects(frame_bgr, float(self.thresholds.min())).above(self.thresholds)

    def objects(self, frame_bgr: Image, floor: float) -> Detections:
        """One box for each object that scores `floor` or more, whatever the thresholds."""
        return drop_rivals(self.guesses(frame_bgr, floor), self.manifest.nms)

    def guesses(self, frame_bgr: Image, floor: float) -> Detections:
        """As `objects`, but with the runner-up classes still there. Average precision ranks these."""
        _check_frame(frame_bgr)
        letterbox = self.letterbox(size_of(frame_bgr))
        xyxy, scores = self._backend.run(letterbox.apply(frame_bgr))
        rows = np.unique(np.flatnonzero(scores >= floor) // scores.shape[1])
        confidence, class_id = scores[rows].max(axis=1), scores[rows].argmax(axis=1)
        best = np.argsort(-confidence, kind="stable")[:_MAX_CANDIDATES]
        xyxy = letterbox.to_frame(xyxy[rows[best]])
        on_frame = (xyxy[:, 2:] > xyxy[:, :2]).all(axis=1)
        others = scores[rows[best]]
        others[np.arange(len(best)), class_id[best]] = 0
        candidates = Detections(xyxy, confidence[best], class_id[best], others.max(axis=1))
        return suppress(candidates[on_frame], self.manifest.nms, floor)

    def letterbox(self, frame_wh: Size) -> Letterbox:
        return Letterbox.fit(frame_wh, self.manifest.imgsz, self.manifest.stride)

    def warm_up(self, frame_wh: Size) -> None:
        """Pay for a camera's shape now, so that its first frame does not."""
        self(np.zeros((frame_wh[1], frame_wh[0], 3), np.uint8))


def _check_frame(frame: object) -> None:
    if not isinstance(frame, np.ndarray):
        raise InputError(f"expected a frame as a numpy array, got {type(frame).__name__}")
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        raise InputError(f"expected a uint8 BGR frame of shape (height, width, 3), got {frame.dtype} {frame.shape}")
