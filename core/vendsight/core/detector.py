"""From a frame to products: the one path that cabinets, `detect`, `eval` and the gate all take."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from vendsight.core.arrays import Array, Image, Size
from vendsight.core.backends.base import Backend
from vendsight.core.backends.choice import KINDS, open_backend
from vendsight.core.bundle import Bundle, Manifest
from vendsight.core.decode import anchors_above, decode, sigmoid
from vendsight.core.detections import Detections
from vendsight.core.errors import InputError
from vendsight.core.images import size_of
from vendsight.core.letterbox import Letterbox
from vendsight.core.nms import drop_rivals, suppress
from vendsight.core.threads import cores, map_ahead

T = TypeVar("T")
R = TypeVar("R")

_MAX_CANDIDATES = 3000  # at each stride
_MAX_STREAMS = 8


class Detector:
    """`Detector.load(bundle)(frame_bgr)` gives the products that reach their thresholds. Threads may share it."""

    def __init__(self, bundle: Bundle, backend: Backend, fallback: str = "") -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self.names = bundle.manifest.names
        self.thresholds = np.array(bundle.manifest.thresholds, np.float32)
        self.fallback = fallback  # why a GPU that is installed is not used
        self._backend = backend

    @classmethod
    def load(cls, bundle: str | Path | Bundle, backend: str = "auto") -> "Detector":
        """Check the bundle's hashes and start the fastest back end that passes its probe."""
        opened = bundle if isinstance(bundle, Bundle) else Bundle.open(bundle)
        return cls(opened, *open_backend(opened, backend))

    @property
    def backend(self) -> str:
        """What really runs the network, such as `tensorrt` or `openvino-int8`."""
        return self._backend.request.name

    def __call__(self, frame_bgr: Image) -> Detections:
        return self.objects(frame_bgr, min(self.manifest.thresholds)).above(self.thresholds)

    def each(self, frames_bgr: Iterable[Image]) -> Iterator[Detections]:
        """As calling it on every frame, in order, but several at once: more frames a second, each a little later."""
        return self.map(Detector.__call__, frames_bgr)

    def map(self, work: Callable[["Detector", T], R], items: Iterable[T]) -> Iterator[R]:
        """`work(detector, item)` for every item, several at once."""
        parallel = self._parallel
        return map_ahead(lambda item: work(parallel, item), items, parallel._backend.request.streams)

    @cached_property
    def _parallel(self) -> "Detector":
        # Cores that each take a frame of their own never wait for one another.
        streams = 2 if KINDS[self.backend].on_gpu else min(cores(), _MAX_STREAMS)
        backend = Backend(replace(self._backend.request, streams=streams), self._backend.compile_for)
        return Detector(self.bundle, backend, self.fallback)

    def objects(self, frame_bgr: Image, floor: float) -> Detections:
        """One box for each object that scores `floor` or more, whatever the thresholds."""
        return drop_rivals(self.guesses(frame_bgr, floor), self.manifest.nms)

    def guesses(self, frame_bgr: Image, floor: float) -> Detections:
        """As `objects`, but with the runner-up classes still there. Average precision ranks these."""
        _check_frame(frame_bgr)
        letterbox = self.letterbox(size_of(frame_bgr))
        with self._backend.slot(letterbox.input_wh) as slot:
            letterbox.apply(frame_bgr, slot.image)
            return read_outputs(slot.run(), self.manifest, letterbox, floor)

    def letterbox(self, frame_wh: Size) -> Letterbox:
        return Letterbox.fit(frame_wh, self.manifest.imgsz, self.manifest.stride)

    def warm_up(self, frame_wh: Size) -> None:
        """Pay for a camera's shape now, so that its first frame does not."""
        self(np.zeros((frame_wh[1], frame_wh[0], 3), np.uint8))


def read_outputs(outputs: list[Array], manifest: Manifest, letterbox: Letterbox, floor: float) -> Detections:
    xyxy, logits = decode(outputs, manifest.strides, anchors_above(outputs, floor, _MAX_CANDIDATES))
    rows, class_id = np.arange(len(logits)), logits.argmax(axis=1)
    confidence = sigmoid(logits[rows, class_id])
    logits[rows, class_id] = -np.inf
    xyxy = letterbox.to_frame(xyxy)
    candidates = Detections(xyxy, confidence, class_id, sigmoid(logits.max(axis=1)))
    return suppress(candidates[(xyxy[:, 2] > xyxy[:, 0]) & (xyxy[:, 3] > xyxy[:, 1])], manifest.nms, floor)


def _check_frame(frame: object) -> None:
    if not isinstance(frame, np.ndarray):
        raise InputError(f"expected a frame as a numpy array, got {type(frame).__name__}")
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size:
        raise InputError(f"expected a uint8 BGR frame of shape (height, width, 3), got {frame.dtype} {frame.shape}")
