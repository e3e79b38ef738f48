"""A picture with its true boxes."""

from dataclasses import dataclass, replace

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image, Size
from vendsight.core.images import size_of
from vendsight.core.letterbox import Letterbox


@dataclass(frozen=True, eq=False)
class Scene:
    image: Image
    xyxy: Array  # (N, 4) float32, in the image's pixels
    class_id: Array  # (N,) int64
    ignore: Array | None = None  # (height, width) uint8: non-zero where an unlabelled product may lie
    rough: Array | None = None  # (N,) bool: boxes that nobody checked, which teach their class only

    @property
    def size(self) -> Size:
        return size_of(self.image)

    def shrunk(self, imgsz: int) -> "Scene":
        """The scene at the detector's scale, resized as the detector does it."""
        letterbox = Letterbox.fit(self.size, imgsz, stride=1)
        xyxy = boxes.scale(self.xyxy, self.size, letterbox.scaled_wh)
        return replace(self, image=letterbox.shrink(self.image), xyxy=xyxy)
