"""How scores fall when pictures get worse. Every change is seeded, and made at the detector's scale."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.detector import Detector
from vendsight.core.progress import Progress
from vendsight.trainer.datasets.dataset import Example
from vendsight.trainer.evaluation.scoring import evaluate, load_scenes
from vendsight.trainer.scenes.scene import Scene

MOST_IMAGES = 200
_SKIN = (120, 150, 200)


def occlude(scene: Scene, rng: np.random.Generator, share: float) -> Scene:
    """Cover this share of every box from one side, as a hand would."""
    image = scene.image.copy()
    for xyxy in scene.xyxy:
        side, cover = int(rng.integers(4)), xyxy.copy()
        cover[side] += (1 - share) * (xyxy[side ^ 2] - xyxy[side])
        image[boxes.region(cover)] = np.multiply(_SKIN, rng.uniform(0.6, 1.1))
    return replace(scene, image=image)


def add_noise(scene: Scene, rng: np.random.Generator, sigma: float, gain: float = 1) -> Scene:
    noisy = gain * scene.image.astype(np.float32) + sigma * rng.standard_normal(scene.image.shape, np.float32)
    return replace(scene, image=np.clip(np.rint(noisy), 0, 255).astype(np.uint8))


def blur(scene: Scene, rng: np.random.Generator, sigma: float) -> Scene:
    return replace(scene, image=cv2.GaussianBlur(scene.image, (0, 0), sigma))


def tilt(scene: Scene, rng: np.random.Generator, degrees: float) -> Scene:
    """The shelf as a camera that is swung about it by this angle would see it."""
    width, height = scene.size
    angle, distance = np.radians(degrees * rng.choice([-1, 1])), 1.5 * max(scene.size)
    centred = np.array([[1, 0, -width / 2], [0, 1, -height / 2], [0, 0, 1]])
    back = 1 + abs(np.sin(angle)) * height / 2 / distance  # step back until the near edge fits
    matrix = np.linalg.inv(centred) @ [[1, 0, 0], [0, np.cos(angle), 0], [0, np.sin(angle) / distance, back]] @ centred
    image = cv2.warpPerspective(scene.image, matrix, scene.size, borderValue=cv2.mean(scene.image))
    if not len(scene.xyxy):
        return replace(scene, image=image)
    # The middles of the sides: the corners of a box are mostly not on the product, and would swell it.
    x1, y1, x2, y2 = scene.xyxy.T
    middles = np.stack([x1, (y1 + y2) / 2, x2, (y1 + y2) / 2, (x1 + x2) / 2, y1, (x1 + x2) / 2, y2], 1)
    moved = cv2.perspectiveTransform(middles.reshape(-1, 4, 2), matrix)
    return replace(scene, image=image, xyxy=np.hstack([moved.min(axis=1), moved.max(axis=1)]))


Change = Callable[[Scene, np.random.Generator], Scene]

CONDITIONS: dict[str, dict[str, Change]] = {
    "occlusion": {
        "none": lambda scene, rng: scene,
        "light (15%)": partial(occlude, share=0.15),
        "moderate (35%)": partial(occlude, share=0.35),
        "severe (60%)": partial(occlude, share=0.6),
    },
    "noise": {f"sigma {sigma}": partial(add_noise, sigma=sigma) for sigma in (10, 25)},
    "low light": {f"{gain:.0%} of the light": partial(add_noise, sigma=2, gain=gain) for gain in (0.5, 0.25)},
    "blur": {f"sigma {sigma} px": partial(blur, sigma=sigma) for sigma in (1, 2)},
    "camera angle": {f"{degrees}°": partial(tilt, degrees=degrees) for degrees in (15, 30, 45)},
}


def measure_robustness(
    detector: Detector, examples: Sequence[Example], names: list[str], progress: Progress
) -> list[dict[str, Any]]:
    labelled = [example for example in examples if len(example.class_id)]
    spread = labelled[:: -(-len(labelled) // MOST_IMAGES)]
    scenes = [scene.shrunk(detector.manifest.imgsz) for scene in load_scenes(spread)]
    cases = [(kind, level, change) for kind, levels in CONDITIONS.items() for level, change in levels.items()]
    rows = []
    for done, (kind, level, change) in enumerate(cases):
        progress("Measuring robustness", done, len(cases))
        rng = np.random.default_rng(0)
        scores = evaluate(detector, (change(scene, rng) for scene in scenes), names)
        rows.append({"condition": kind, "level": level, **scores.headline()})
    return rows
