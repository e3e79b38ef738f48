"""Busy backdrops, so that a model trained on a bare shelf does not take every edge for a product."""

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.arrays import Image, Size
from vendsight.trainer.scenes.library import Library
from vendsight.trainer.scenes.lighting import glow

_BANK = 192  # backdrops are drawn once and reused with shifts, since drawing one costs more than a scene


class Clutter:
    def __init__(self, library: Library, seed: int) -> None:
        self._library, self._seed = library, seed
        self._bank: dict[int, Image] = {}

    def backdrop(self, rng: np.random.Generator, size_wh: Size) -> Image:
        number = int(rng.integers(_BANK))
        if number not in self._bank:
            self._bank[number] = self._draw(np.random.default_rng([self._seed, number]))
        side = self._library.imgsz
        move = cv2.getRotationMatrix2D(
            (side / 2, side / 2), rng.integers(4) * 90 + rng.normal(0, 4), rng.uniform(0.8, 1.5)
        )
        move[:, 2] += rng.uniform(-side / 2, side / 2, 2)
        return cv2.warpAffine(self._bank[number], move, size_wh, borderMode=cv2.BORDER_REFLECT)

    def _draw(self, rng: np.random.Generator) -> Image:
        side = self._library.imgsz
        tones = np.clip(rng.uniform(20, 200, (3, 3, 1)) + rng.normal(0, 20, (3, 3, 3)), 0, 255).astype(np.uint8)
        image = cv2.resize(tones, (side, side), interpolation=cv2.INTER_LINEAR)
        for _ in range(int(rng.choice([3, 25, 50, 80]))):
            x, y = (int(value) for value in rng.integers(-side // 8, side, 2))
            width, height = (int(value) for value in rng.integers(side // 24 + 2, side // 3, 2))
            colour = np.clip(rng.uniform(0, 220) + rng.normal(0, 35, 3), 0, 255).tolist()
            kind = rng.random()
            if kind < 0.65:
                target = image[boxes.region(np.array([x, y, x + width, y + height]))]
                target[:] = self._shreds(rng, width, height)[: target.shape[0], : target.shape[1]]
            elif kind < 0.85:
                cv2.rectangle(image, (x, y), (x + width, y + height), colour, int(rng.choice([-1, 2, 5])))
            else:
                end = (x + int(rng.normal(0, 8)), side) if rng.random() < 0.5 else (side, y + int(rng.normal(0, 8)))
                cv2.line(image, (x, y), end, colour, int(rng.integers(1, 10)), cv2.LINE_AA)
        veil = rng.uniform(0, 0.5)
        return glow(cv2.convertScaleAbs(image, alpha=1 - veil, beta=veil * rng.uniform(20, 170)), rng, 130)

    def _shreds(self, rng: np.random.Generator, width: int, height: int) -> Image:
        """One scrap of a photograph, repeated. No scrap holds half of a product, so none needs a label."""
        scene = self._library.scene(int(rng.integers(len(self._library.examples))))
        for _ in range(4):
            size = rng.uniform(0.04, 0.3, 2) * max(scene.size)
            corner = rng.random(2) * np.maximum(np.subtract(scene.size, size), 0)
            window = np.concatenate([corner, corner + size + 1])
            if boxes.share_inside(scene.xyxy, window[None]).max(initial=0) < 0.25:
                zoom = rng.uniform(0.35, 1)
                scrap = scene.image[boxes.region(window)]
                shrunk = max(round(scrap.shape[1] * zoom), 1), max(round(scrap.shape[0] * zoom), 1)
                scrap = cv2.resize(scrap, shrunk, interpolation=cv2.INTER_AREA)
                scrap = scrap[..., rng.permutation(3)] if rng.random() < 0.3 else scrap
                return np.tile(scrap, (height // shrunk[1] + 1, width // shrunk[0] + 1, 1))[:height, :width]
        return np.full((height, width, 3), rng.integers(256), np.uint8)
