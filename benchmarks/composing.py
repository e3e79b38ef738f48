"""A shelf of cut-out products under a fixed camera, with what customers and the day do to it."""

from collections import Counter
from dataclasses import dataclass, replace

import cv2
import numpy as np

from vendsight.core import boxes
from vendsight.core.images import decode_image, encode_jpeg, size_of
from vendsight.trainer.scenes.canvas import Piece, bounds, corners, pose, warp

DISTURBANCES = "light", "glare", "fog", "shadow", "shake", "focus"
SWAPS = "plain card", "card in its colours", "card of its shreds", "another product"


@dataclass(frozen=True, eq=False)
class Thing:
    name: str  # empty for what is no product
    piece: Piece
    centre: np.ndarray
    scale: float
    degrees: float

    @property
    def matrix(self) -> np.ndarray:
        return pose(self.piece.size, self.centre, self.scale, self.degrees)

    @property
    def xyxy(self) -> np.ndarray:
        return bounds(self.piece.outline, self.matrix)


class ComposedShelf:
    """`area` is where products may lie, as fractions of the picture. Later things lie on earlier ones."""

    def __init__(self, rng, backdrop, pieces: list[tuple[str, Piece]], area=(0.08, 0.12, 0.92, 0.92), odds=0.2) -> None:
        self.rng, self.backdrop, self.pieces, self.odds = rng, backdrop, pieces, odds
        self.area = np.multiply(area, size_of(backdrop) * 2)
        self.things: list[Thing] = []
        self.happened: list[str] = []  # since it was last cleared

    @property
    def stock(self) -> Counter[str]:
        return Counter(thing.name for thing in self.things if thing.name)

    def fill(self, count: int) -> None:
        """Some products stand in rows of their own kind, and neighbours overlap."""
        rng = self.rng
        for _ in range(3 * count):
            name, piece = self.pieces[rng.integers(len(self.pieces))]
            if len(self.things) >= count or not (
                first := self._somewhere(Thing(name, piece, np.zeros(2), rng.uniform(0.85, 1.15), rng.normal(0, 8)))
            ):
                continue
            self.things.append(first)
            step = np.array([rng.choice([-1, 1]) * rng.uniform(0.72, 1.1) * (first.xyxy[2] - first.xyxy[0]), 0])
            for number in range(1, rng.integers(2, 5) if rng.random() < 0.25 else 0):
                if not self._fits(copy := replace(first, centre=first.centre + number * step), 0.3):
                    break
                self.things.append(copy)

    def shop(self) -> None:
        """An honest customer."""
        rng = self.rng
        for _ in range(rng.choice(4, p=[0.12, 0.63, 0.19, 0.06])):
            if thing := self._any_on_top():
                self.things.remove(thing)
        if rng.random() < 0.3:
            self.happened.append("jostled")
            for index in rng.permutation(len(self.things))[: rng.integers(1, 4)]:
                thing = self.things[index]
                slide = rng.normal(0, 0.06, 2) * (thing.xyxy[2:] - thing.xyxy[:2])
                self.things[index] = replace(
                    thing, centre=thing.centre + slide, degrees=thing.degrees + rng.normal(0, 4)
                )
        if rng.random() < 0.2 and (thing := self._any_on_top()):
            self.things.remove(thing)
            turned = replace(thing, degrees=thing.degrees + rng.normal(0, 15) + 180 * (rng.random() < 0.15))
            if rng.random() < 0.1 and self.things:
                self.happened.append("laid over another")
                self.things.append(replace(turned, centre=self.things[rng.integers(len(self.things))].centre))
            else:
                self.happened.append("put back")
                self.things.append(self._somewhere(turned) or thing)

    def swap(self) -> bool:
        """A thief, who leaves something in the product's place. False if there was nothing to take."""
        rng, kind = self.rng, SWAPS[self.rng.integers(len(SWAPS))]
        if not (thing := self._any_on_top()):
            return False
        self.happened.append(kind)
        name, piece, (width, height) = "", thing.piece, thing.piece.size
        colours, alpha = np.ascontiguousarray(piece.bgra[..., :3]), piece.bgra[..., 3]
        if kind == "another product":
            others = [each for each in self.pieces if each[0] != thing.name]
            mean = np.array(cv2.mean(colours, alpha)[:3])
            nearest = sorted(others, key=lambda each: np.linalg.norm(cv2.mean(each[1].bgra)[:3] - mean))
            name, piece = nearest[rng.integers(min(4, len(nearest)))]
        else:
            if kind == "plain card":
                colours[:] = cv2.mean(colours, alpha)[:3]
            elif kind == "card in its colours":
                blocks = cv2.resize(colours, rng.integers(2, 6, 2).tolist(), interpolation=cv2.INTER_AREA)
                colours = cv2.resize(blocks, piece.size, interpolation=rng.choice([cv2.INTER_NEAREST, cv2.INTER_CUBIC]))
            else:
                shreds = rng.choice(colours[alpha > 127], (8, 8))
                colours = cv2.resize(shreds, piece.size, interpolation=cv2.INTER_NEAREST)
            piece = Piece(cv2.cvtColor(colours, cv2.COLOR_BGR2BGRA), corners(np.array([0, 0, width, height])))
        self.things[self.things.index(thing)] = replace(thing, name=name, piece=piece)
        return True

    def photograph(self) -> np.ndarray:
        image, rng = self.backdrop.copy(), self.rng
        for thing in self.things:
            _lay(image, thing)
        for name in DISTURBANCES:
            if rng.random() < self.odds:
                self.happened.append(name)
                image = _disturbed(image, name, rng)
        cv2.setRNGSeed(int(rng.integers(1 << 30)))
        noise = cv2.randn(np.empty((image.shape[0], image.shape[1] * 3), np.int8), 0, rng.uniform(1, 4))
        image = cv2.add(image, noise.reshape(image.shape), dtype=cv2.CV_8U)
        return decode_image(encode_jpeg(image, int(rng.integers(70, 95))), "a composed frame")

    def _any_on_top(self) -> Thing | None:
        """No camera can count what it does not see."""
        xyxy = np.array([thing.xyxy for thing in self.things]).reshape(-1, 4)
        hidden = np.triu(boxes.share_inside(xyxy, xyxy), 1).sum(axis=1)
        shown = [thing for thing, share in zip(self.things, hidden, strict=True) if thing.name and share < 0.5]
        return shown[self.rng.integers(len(shown))] if shown else None

    def _somewhere(self, thing: Thing) -> Thing | None:
        for _ in range(20):
            if self._fits(placed := replace(thing, centre=self.rng.uniform(self.area[:2], self.area[2:])), 0.25):
                return placed
        return None

    def _fits(self, thing: Thing, overlap: float) -> bool:
        own, others = thing.xyxy[None], np.array([other.xyxy for other in self.things]).reshape(-1, 4)
        shared = max(boxes.share_inside(own, others).sum(), boxes.share_inside(others, own).max(initial=0))
        return boxes.share_inside(own, self.area[None])[0, 0] > 0.95 and shared <= overlap


def _lay(image: np.ndarray, thing: Thing) -> None:
    """With the soft shadow that a thing throws."""
    window = np.rint(boxes.clip(boxes.grow(thing.xyxy, 0.3), size_of(image)))
    moved, under = warp(thing.piece.bgra, thing.matrix, window), image[boxes.region(window)]
    alpha = cv2.erode(moved[..., 3], np.ones((3, 3), np.uint8)).astype(np.float32)
    reach = max(len(moved) // 12, 1)
    shade = 1 - 0.25 / 255 * cv2.blur(cv2.blur(alpha, (reach, reach)), (reach, reach), anchor=(reach - 1, reach - 1))
    shaded = cv2.multiply(under, cv2.merge([shade] * 3), dtype=cv2.CV_8U)
    under[:] = cv2.blendLinear(cv2.cvtColor(moved, cv2.COLOR_BGRA2BGR), shaded, alpha, 255 - alpha)


def _disturbed(image: np.ndarray, name: str, rng) -> np.ndarray:
    size, long = size_of(image), max(image.shape)
    if name == "light":
        return cv2.transform(image, np.diag(rng.uniform(0.6, 1.25) * np.exp(rng.normal(0, 0.1, 3))))
    if name == "shake":
        matrix = cv2.getRotationMatrix2D(np.divide(size, 2), rng.normal(0, 0.2), 1)
        matrix[:, 2] += rng.normal(0, 0.003 * long, 2)
        return cv2.warpAffine(image, matrix, size, borderMode=cv2.BORDER_REFLECT)
    if name == "focus":
        return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.0005, 0.0015) * long)
    y, x = np.mgrid[0:1:54j, 0:1:96j].astype(np.float32)
    across, down = x - rng.random(), y - rng.random()
    if name == "shadow":  # of a person, with a straight, soft edge
        angle = rng.uniform(0, 2 * np.pi)
        depth = np.clip((across * np.cos(angle) + down * np.sin(angle)) / rng.uniform(0.03, 0.3), 0, 1)
        depth, level = rng.uniform(0.15, 0.5) * depth, 0
    elif name == "glare":
        spot = np.exp(-((across / rng.uniform(0.04, 0.2)) ** 2) - (down / rng.uniform(0.06, 0.35)) ** 2)
        depth, level = rng.uniform(0.2, 0.7) * spot, 255
    else:  # fog, all over or in a wide patch
        depth = rng.uniform(0.1, 0.45) * np.exp(-(across**2 + down**2) * rng.choice([0, 4]))
        level, image = rng.uniform(150, 230), cv2.GaussianBlur(image, (0, 0), 0.0006 * long)
    depth = cv2.resize(depth.astype(np.float32), size, interpolation=cv2.INTER_CUBIC).clip(0, 1)
    return cv2.blendLinear(np.full_like(image, level), image, depth, 1 - depth)
