"""One camera's shelf as the cabinet remembers it. No I/O."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from vendsight.core.arrays import Array, Image
from vendsight.core.detections import Detections
from vendsight.core.images import decode_image
from vendsight.core.recognition.crop import Crop
from vendsight.edge.shelf.names import Name
from vendsight.edge.shelf.pixels.bare import Bare

_VIEWS_KEPT = 3
_QUALITY = 95


@dataclass(frozen=True, eq=False)
class Item:
    """One object on a shelf."""

    id: str
    xyxy: Array  # in the frame's pixels
    views: tuple[Crop, ...]  # the newest last
    name: Name
    hidden: bool = False  # something was put over it, and none of it shows

    def seen_again(self, sighting: "Item") -> "Item":
        views = (*self.views, *sighting.views)[-_VIEWS_KEPT:]
        return replace(self, xyxy=sighting.xyxy, views=views, name=self.name.with_later(sighting.name), hidden=False)


@dataclass(frozen=True, eq=False)
class Shelf:
    frame: Image  # the last settled scene
    items: tuple[Item, ...] = ()
    bare: Bare | None = None
    seen_by: str = ""  # the bundle that named the items; empty if none has looked at the frame
    found: Detections | None = None  # by the detector in the frame; not stored, since it can be found again
    unseen: tuple[str, ...] = ()  # products that a restock declared and no camera found; every shelf has the same

    def to_bytes(self) -> bytes:
        arrays = {"frame": _jpeg(self.frame)}
        if self.bare:
            arrays |= {"bare": _jpeg(self.bare.image.round().astype(np.uint8)), "known": self.bare.known}
        items = []
        for item in self.items:
            items.append({"id": item.id, "xyxy": item.xyxy.tolist(), "name": vars(item.name), "hidden": item.hidden})
            # One picture for all of an item's views, with their masks beside them.
            rows = [np.hstack([view.image, np.dstack([view.mask] * 3)]) for view in item.views]
            arrays[item.id] = _jpeg(np.vstack(rows))
        details = json.dumps({"items": items, "seen_by": self.seen_by, "unseen": self.unseen}).encode()
        np.savez(file := io.BytesIO(), details=np.frombuffer(details, np.uint8), **arrays)  # type: ignore[arg-type]
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Shelf":
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:

            def picture(key: str) -> Image:
                return decode_image(arrays[key].tobytes(), "the remembered shelf")

            details = json.loads(arrays["details"].tobytes())
            items = tuple(
                Item(
                    item["id"],
                    np.array(item["xyxy"]),
                    _views(picture(item["id"])),
                    Name(**item["name"]),
                    item["hidden"],
                )
                for item in details["items"]
            )
            bare = Bare(picture("bare").astype(np.float32), arrays["known"]) if "bare" in arrays else None
            return cls(picture("frame"), items, bare, details["seen_by"], unseen=tuple(details["unseen"]))


def boxes_of(items: Sequence[Item]) -> Array:
    return np.array([item.xyxy for item in items], np.float32).reshape(-1, 4)


def _jpeg(image: Image) -> Array:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _QUALITY])[1]  # not optimised, since the door waits


def _views(sheet: Image) -> tuple[Crop, ...]:
    side = sheet.shape[1] // 2
    return tuple(Crop(row[:, :side].copy(), row[:, side:, 1].copy()) for row in np.split(sheet, len(sheet) // side))
