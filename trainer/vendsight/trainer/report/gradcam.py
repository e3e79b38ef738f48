"""`explain`: which parts of a picture raised the scores of what was detected."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.nn import functional

from vendsight.core import boxes
from vendsight.core.arrays import Array, Image
from vendsight.core.detections import Detections
from vendsight.core.detector import Detector
from vendsight.core.drawing import draw_detections
from vendsight.core.images import is_image, size_of
from vendsight.core.letterbox import Letterbox
from vendsight.core.progress import Progress
from vendsight.trainer.datasets.dataset import Example
from vendsight.trainer.datasets.reader import read_dataset
from vendsight.trainer.evaluation.scoring import load_scenes
from vendsight.trainer.models.checkpoint import from_bundle
from vendsight.trainer.models.network import Network


@dataclass(frozen=True, eq=False)
class Explanation:
    path: Path
    image: Image
    heat: Array  # (height, width) at the detector's scale, from 0 to 1
    detections: Detections
    names: list[str]
    in_box: float | None  # None with no box, or no heat
    box_area: float  # the share of the picture that the boxes cover

    def picture(self) -> Image:
        heat = cv2.resize((255 * self.heat).astype(np.uint8), size_of(self.image))
        blended = cv2.addWeighted(self.image, 0.55, cv2.applyColorMap(heat, cv2.COLORMAP_TURBO), 0.45, 0)
        return draw_detections(blended, self.detections, self.names)


def explain_all(bundle: Path, data: Path, split: str | None, progress: Progress) -> Iterator[Explanation]:
    """The score counts the true boxes; for a lone image, which has none, the detected ones."""
    detector = Detector.load(bundle)
    network = from_bundle(detector.bundle).fused().requires_grad_(False)
    alone = is_image(data)
    examples = (
        [Example(data, np.zeros((0, 4)), np.zeros(0, int), None)] if alone else read_dataset(data).for_scoring(split)
    )
    for example, scene in zip(examples, load_scenes(examples, progress, "Explaining"), strict=True):
        letterbox, found = detector.letterbox(scene.size), detector(scene.image)
        heat = grad_cam(network, letterbox, scene.image, found)
        inside = np.zeros(heat.shape, bool)
        for xyxy in boxes.scale(found.xyxy if alone else scene.xyxy, scene.size, letterbox.scaled_wh):
            inside[boxes.region(xyxy)] = True
        in_box = float(heat[inside].sum() / heat.sum()) if inside.any() and heat.any() else None
        yield Explanation(example.path, scene.image, heat, found, detector.names, in_box, float(inside.mean()))


def grad_cam(network: Network, letterbox: Letterbox, frame: Image, found: Detections) -> Array:
    """One Grad-CAM for each detection, on the maps that the head reads; each pixel keeps its hottest."""
    images = torch.from_numpy(letterbox.apply(frame))[None]
    levels = [level.detach().requires_grad_() for level in network.levels(network.run_layers(images))]
    prediction = network.predict(levels)
    overlaps = boxes.iou(letterbox.to_input(found.xyxy), prediction.xyxy()[0].detach().numpy())
    heat = torch.zeros(images.shape[1:3])
    for overlap, class_id in zip(overlaps, found.class_id.tolist(), strict=True):
        logits = prediction.logits[0, torch.from_numpy(overlap >= min(0.5, overlap.max())), class_id]
        gradients = torch.autograd.grad((logits * logits.detach().sigmoid()).sum(), levels, retain_graph=True)
        own = torch.zeros_like(heat)
        for level, gradient in zip(levels, gradients, strict=True):
            cam = (gradient.sum((2, 3), keepdim=True) * level.detach()).sum(1, keepdim=True).relu()
            own += functional.interpolate(cam, heat.shape, mode="bilinear")[0, 0]
        heat = heat.maximum(own / own.max().clamp(min=1e-12))
    (left, top), (width, height) = letterbox.offset_xy, letterbox.scaled_wh
    return heat[top : top + height, left : left + width].numpy()
