"""Changes of light and lens that leave labels true. Hue moves little, because flavours differ by colour."""

import cv2
import numpy as np

from vendsight.core.arrays import Image
from vendsight.core.images import size_of

_LEVELS = np.arange(256, dtype=np.float32)


def shift_hsv(image: Image, rng: np.random.Generator, hue: float, saturation: float, value: float) -> Image:
    turn, *gains = rng.uniform(-1, 1, 3) * [hue, saturation, value]
    columns = [(_LEVELS + turn * 180) % 180, *(np.clip(_LEVELS * (1 + gain), 0, 255) for gain in gains)]
    table = np.stack(columns, axis=1).astype(np.uint8)[:, None]
    return cv2.cvtColor(cv2.LUT(cv2.cvtColor(image, cv2.COLOR_BGR2HSV), table), cv2.COLOR_HSV2BGR)


def glow(image: Image, rng: np.random.Generator, strength: float) -> Image:
    """Uneven glare, as glass throws it."""
    coarse = (rng.random((4, 4, 1)) ** 4 * strength * rng.uniform(0.85, 1, 3)).astype(np.uint8)
    return cv2.add(image, cv2.resize(coarse, size_of(image), interpolation=cv2.INTER_LINEAR))


def relight(image: Image, rng: np.random.Generator, strength: float) -> Image:
    """Another lamp and another camera: exposure, white balance, saturation, haze, glare and focus."""
    spread = strength * rng.uniform(-1, 1, 4)
    gain, saturation, haze = np.exp(0.3 * spread[0] - 0.05 * strength), 1 + 0.35 * spread[1], 25 * spread[2]
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    balance = gain * (1 - haze / 255) * (1 + strength * rng.normal(0, 0.04, (3, 1)))
    image = cv2.transform(image, np.column_stack([mix * balance, np.full(3, haze)]).astype(np.float32))
    if rng.random() < 0.3 * strength:
        image = glow(image, rng, 90)
    if spread[3] > 0.7:
        image = cv2.GaussianBlur(image, (3, 3), rng.uniform(0.4, 1))
    return image
