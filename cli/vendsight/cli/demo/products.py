"""Drawn snack packs: three brands, whose flavours differ only by the colour of a band."""

from functools import cache

import cv2
import numpy as np

from vendsight.core.arrays import Array

_BRANDS = {
    "Crunch": ((40, 190, 235), (96, 128)),
    "Wafo": ((200, 205, 210), (64, 140)),
    "Pop": ((70, 50, 40), (104, 104)),
}
_FLAVOURS = {"chilli": (45, 45, 215), "lime": (70, 185, 80), "salt": (205, 130, 50)}
NAMES = [f"{brand} {flavour}" for brand in _BRANDS for flavour in _FLAVOURS]


@cache
def pack(class_id: int) -> Array:
    """A BGRA picture of the product, upright."""
    brand, flavour = NAMES[class_id].split()
    colour, (width, height) = _BRANDS[brand]
    ink = (30, 30, 30) if sum(colour) > 300 else (240, 240, 240)
    image = np.full((height, width, 3), colour, np.uint8)
    cv2.rectangle(image, (0, int(height * 0.58)), (width, int(height * 0.84)), _FLAVOURS[flavour], cv2.FILLED)
    cv2.ellipse(image, (width // 2, int(height * 0.33)), (int(width * 0.44), 19), 0, 0, 360, ink, 2, cv2.LINE_AA)
    _write(image, brand, height * 0.33, ink)
    _write(image, flavour, height * 0.71, (255, 255, 255))
    for x in range(0, width, 4):  # the crimped ends
        image[:6, x], image[-6:, x] = np.multiply(colour, 0.6), np.multiply(colour, 0.6)
    bulge = 0.72 + 0.33 * np.sin(np.linspace(0.2, np.pi - 0.2, width))
    return np.dstack(
        [np.clip(image * bulge[:, None], 0, 255).astype(np.uint8), np.full((height, width), 255, np.uint8)]
    )


def _write(image: Array, text: str, y: float, colour: tuple[int, int, int]) -> None:
    (width, height), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.62, 2)
    corner = (image.shape[1] - width) // 2, int(y + height / 2)
    cv2.putText(image, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.62, colour, 2, cv2.LINE_AA)
