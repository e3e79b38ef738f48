"""The shelf without its products, put together from photographs of it. No I/O."""

from collections.abc import Sequence

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.trainer.scenes.scene import Scene

_MOST_SCENES = 40
_FITS = 5  # grey levels: the median difference from a photograph that was taken by the same fixed camera


def bare_shelf(scenes: Sequence[Scene]) -> Image:
    """Each pixel's median over the scenes in which no box covers it. They must be of one size."""
    scenes = scenes[:: -(-len(scenes) // _MOST_SCENES)]
    clear = np.stack([_clear(scene) for scene in scenes])
    # Covered pixels sort last, so the middle of the clear ones is at half their count.
    ordered = np.sort(np.where(clear[..., None], np.stack([scene.image for scene in scenes]), 255), axis=0)
    count = clear.sum(axis=0)
    median = np.take_along_axis(ordered, (count // 2)[None, ..., None], axis=0)[0]
    return cv2.inpaint(median, (count == 0).astype(np.uint8), 3, cv2.INPAINT_TELEA)


def against(scene: Scene, shelf: Image) -> Image | None:
    """The scene less the shelf, around mid grey, where even a white product on a white shelf stands out.

    None unless the scene shows this very shelf.
    """
    if scene.image.shape != shelf.shape or not (clear := _clear(scene)[::4, ::4]).any():
        return None
    seen, known = (image[::4, ::4][clear].astype(np.float32) + 1 for image in (scene.image, shelf))
    gain = np.median(seen / known, axis=0)
    if np.median(np.abs(seen - gain * known)) > _FITS:
        return None
    return np.clip(128 + 1.5 * (scene.image - gain * shelf), 0, 255).astype(np.uint8)


def _clear(scene: Scene) -> Array:
    clear = np.ones(scene.image.shape[:2], bool)
    for xyxy in boxes.grow(scene.xyxy, 0.06):
        clear[boxes.region(xyxy)] = False
    return clear
