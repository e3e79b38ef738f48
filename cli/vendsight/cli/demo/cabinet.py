"""Two drawn places: a bare shelf under white light, and a glass one over stickers under a coloured lamp."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import yaml

from vendsight.cli.demo.products import NAMES, pack
from vendsight.core import boxes
from vendsight.core.arrays import Image
from vendsight.core.images import size_of, write_jpeg
from vendsight.trainer.scenes.canvas import Canvas, Piece, corners, pose
from vendsight.trainer.scenes.lighting import glow
from vendsight.trainer.scenes.scene import Scene

SIZE = 640, 416
_LAMP = np.array([[0.85, 0.15, 0.05, 22], [0.1, 0.52, 0.08, 14], [0.15, 0.1, 0.62, 18]], np.float32)  # violet


def draw_scene(rng: np.random.Generator, in_field: bool, products: Sequence[int] | None = None) -> Scene:
    canvas = Canvas(_shelf(in_field).copy())
    for class_id in rng.integers(len(NAMES), size=rng.integers(2, 7)) if products is None else products:
        picture = pack(int(class_id))
        piece = Piece(picture, corners(np.array([0, 0, *size_of(picture)])), int(class_id))
        for _ in range(30):
            centre = 70 + rng.random(2) * np.subtract(SIZE, 140)
            matrix = pose(piece.size, centre, rng.uniform(0.9, 1.05), rng.normal(0, 5) + 180 * int(rng.integers(2)))
            if canvas.has_room(piece, matrix):
                canvas.paste(piece, matrix)
                break
    scene = canvas.scene()
    image = glow(cv2.transform(scene.image, _LAMP), rng, 60) if in_field else scene.image
    noisy = image * np.float32(rng.uniform(0.92, 1.05)) + 3 * rng.standard_normal(image.shape, np.float32)
    return Scene(np.clip(noisy, 0, 255).astype(np.uint8), scene.xyxy, scene.class_id)


def write_dataset(folder: Path, rng: np.random.Generator, in_field: bool, train: int, val: int) -> Path:
    """A YOLO dataset. Returns its data.yaml."""
    for split, count in (("train", train), ("val", val)):
        (folder / "labels" / split).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            scene = draw_scene(rng, in_field)
            write_jpeg(folder / "images" / split / f"{number:04}.jpg", scene.image)
            rows = map(boxes.yolo_row, scene.class_id, boxes.scale(scene.xyxy, SIZE, (1, 1)))
            (folder / "labels" / split / f"{number:04}.txt").write_text("".join(rows))
    (folder / "data.yaml").write_text(yaml.safe_dump({"names": NAMES, "train": "images/train", "val": "images/val"}))
    return folder / "data.yaml"


@cache
def _shelf(in_field: bool) -> Image:
    rng = np.random.default_rng(7)
    tones = rng.normal(0, 5, (6, 9, 1)) + ((95, 90, 85) if in_field else (120, 145, 165))
    image = cv2.resize(tones.astype(np.uint8), SIZE, interpolation=cv2.INTER_CUBIC)
    if not in_field:
        return image
    for number, word in enumerate(["SALE", "2 for 1", "NEW", "Try me", "Fresh", "-20%", "Cold", "Pay"] * 2):
        x, y = 20 + number % 5 * 125 + int(rng.integers(-15, 15)), 5 + number // 5 * 125 + int(rng.integers(-15, 15))
        width, height = int(rng.integers(70, 105)), int(rng.integers(75, 115))
        paper, stripe = rng.integers(30, 230, (2, 3)).tolist()
        cv2.rectangle(image, (x, y), (x + width, y + height), paper, cv2.FILLED)
        cv2.rectangle(image, (x, y + height // 2), (x + width, y + height * 3 // 4), stripe, cv2.FILLED)
        cv2.putText(image, word, (x + 5, y + 28), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (20, 20, 20), 2, cv2.LINE_AA)
    return cv2.GaussianBlur(image, (0, 0), 1.2)
