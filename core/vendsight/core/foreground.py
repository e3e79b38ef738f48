"""Finding the product in a photograph that shows it alone."""

import cv2
import numpy as np

from vendsight.core.arrays import Array, Image


def find_product(image: Image, side: int = 160) -> Array | None:
    """The box, in fractions, of what stands out from a plain background; None if the picture's edge is not plain."""
    lab = cv2.cvtColor(cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2Lab) * [0.3, 1, 1]
    edge = np.ones((side, side), bool)
    edge[4:-4, 4:-4] = False
    apart = np.linalg.norm(lab - np.median(lab[edge], axis=0), axis=2) > 16  # lightness counts little: shadows
    if apart[edge].mean() > 0.1:
        return None
    mask = cv2.morphologyEx(apart.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    mask = cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    parts = cv2.connectedComponentsWithStats(mask)[2][1:]
    if not len(parts):
        return None
    x, y, width, height, _ = parts[parts[:, 4] >= 0.15 * parts[:, 4].max()].T
    return np.array([x.min(), y.min(), (x + width).max(), (y + height).max()]) / side
