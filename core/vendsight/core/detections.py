"""The one type in which detections travel."""

from dataclasses import dataclass, replace

from vendsight.core.arrays import Array


@dataclass(frozen=True, eq=False)
class Detections:
    """The products found in a frame, most confident first."""

    xyxy: Array  # (N, 4) float32, in the frame's pixels
    confidence: Array  # (N,) float32
    class_id: Array  # (N,) int64, positions in the bundle's `names`

    rival: Array | None = None  # (N,) float32: the best score that any other class gave the same object

    def __post_init__(self) -> None:
        count = len(self.xyxy)
        shapes = (self.xyxy.shape, self.confidence.shape, self.class_id.shape)
        if shapes != ((count, 4), (count,), (count,)):
            raise ValueError(f"expected shapes (N, 4), (N,), (N,), got {shapes}")

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, which: Array | slice) -> "Detections":
        rival = None if self.rival is None else self.rival[which]
        return Detections(self.xyxy[which], self.confidence[which], self.class_id[which], rival)

    @property
    def margin(self) -> Array:
        """How far each is ahead of its best rival class. Look-alikes have little."""
        return self.confidence if self.rival is None else self.confidence - self.rival

    def moved(self, xyxy: Array) -> "Detections":
        return replace(self, xyxy=xyxy)

    def above(self, thresholds: Array) -> "Detections":
        """Those that reach the threshold of their class."""
        return self[self.confidence >= thresholds[self.class_id]]
