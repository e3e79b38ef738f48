"""Describing crops by a pretrained embedding and by colour, which tells flavours apart where the embedding cannot."""

import hashlib
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from vendsight.core.arrays import Array, Image
from vendsight.core.errors import StateError
from vendsight.core.files import atomic_file
from vendsight.core.progress import Progress, silent
from vendsight.trainer.teacher.likeness import Looks
from vendsight.trainer.training.hardware import Hardware

_SIDE = 112  # crops come at the detector's scale, and hold little more detail than this
_BATCH = 32
_MEAN, _SPREAD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)


class Describer:
    """Embeddings are kept on disk by the crop's hash, so each crop meets the model once."""

    def __init__(self, model: str, cache: Path) -> None:
        self._name = model
        stamp = [file.stat().st_mtime_ns for file in sorted(Path(model).glob("*.safetensors"))]
        self._file = cache / f"embeddings-{hashlib.sha256(repr((model, stamp, _SIDE)).encode()).hexdigest()[:16]}.npz"
        self._known: dict[str, Array] = {}
        self._used: set[str] = set()
        if self._file.exists():
            with np.load(self._file) as saved:
                self._known = dict(zip(saved["keys"].tolist(), saved["vectors"], strict=True))

    def describe(self, crops: Sequence[Image], progress: Progress = silent, task: str = "") -> Looks:
        keys = [hashlib.sha256(crop.tobytes()).hexdigest()[:24] for crop in crops]
        self._used.update(keys)
        new = [(key, crop) for key, crop in dict(zip(keys, crops, strict=True)).items() if key not in self._known]
        for start in range(0, len(new), _BATCH):
            progress(task, start, len(new))
            batch_keys, batch = zip(*new[start : start + _BATCH], strict=True)
            self._known.update(zip(batch_keys, self._embed(batch), strict=True))
        return Looks(np.array([self._known[key] for key in keys], np.float32), np.array(list(map(colours, crops))))

    def save(self) -> None:
        """Only what this pass used, which bounds the file."""
        keys = sorted(self._used)
        with atomic_file(self._file) as file:
            np.savez(file, keys=keys, vectors=[self._known[key] for key in keys])

    def _embed(self, crops: Sequence[Image]) -> Array:
        hardware = Hardware.detect()
        side = (
            _SIDE
            if self._model.config.model_type.startswith("dinov")
            else getattr(self._model.config, "image_size", 224)
        )
        rgb = np.stack([cv2.resize(crop, (side, side), interpolation=cv2.INTER_CUBIC) for crop in crops])[..., ::-1]
        pixels = torch.from_numpy((rgb / np.float32(255) - _MEAN) / _SPREAD).permute(0, 3, 1, 2)
        with torch.inference_mode():
            tokens = self._model(pixel_values=pixels.to(hardware.device, hardware.precision)).last_hidden_state.float()
        tokens = tokens.flatten(2).mT if tokens.ndim == 4 else tokens  # convolutional models give a map
        both = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1) if self._has_class_token else tokens.mean(1)
        return torch.nn.functional.normalize(both).half().cpu().numpy()

    @cached_property
    def _has_class_token(self) -> bool:
        return any("cls_token" in name for name, _ in self._model.named_parameters())

    @cached_property
    def _model(self) -> Any:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from transformers import AutoModel, logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        hardware, failure = Hardware.detect(), None
        for offline in (True, False):  # the hub is asked only for a model that is not here yet
            try:
                model = AutoModel.from_pretrained(self._name, local_files_only=offline, use_safetensors=True)
                return model.to(hardware.device, hardware.precision).eval()
            except Exception as error:  # the hub's client, the HTTP client and the loader each have their own
                failure = error
        raise StateError(f"the model {self._name!r} could not be loaded: {str(failure).splitlines()[0]}")


def colours(crop: Image) -> Array:
    """A unit vector of hue and saturation, weighted to the middle, where the product is."""
    hsv = cv2.cvtColor(cv2.resize(crop, (32, 32), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2HSV).astype(np.float32)
    window = np.outer(np.hanning(36)[2:-2], np.hanning(36)[2:-2])
    hue, strength = hsv[..., 0] / 180, np.clip(hsv[..., 1] / 110 - 0.3, 0, 1) * np.clip(hsv[..., 2] / 60, 0, 1)
    apart = np.abs((hue[..., None] - np.arange(18) / 18 + 0.5) % 1 - 0.5)
    hues = (np.clip(1 - 18 * apart, 0, 1) * (strength * window)[..., None]).sum((0, 1))
    greys = np.bincount((hsv[..., 2] // 86).astype(int).ravel(), ((1 - strength) * window).ravel(), 3)
    shares = np.concatenate([hues, 0.3 * greys])
    return np.sqrt(shares / shares.sum()).astype(np.float32)
