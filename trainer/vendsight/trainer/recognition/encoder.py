"""DINOv2's patch tokens as an INT8 ONNX file. It is never tuned, so every pose is one that it did not train on."""

import hashlib
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
from onnxruntime import quantization
from torch import Tensor, nn

from vendsight.core.files import write_atomic
from vendsight.core.recognition.crop import SIDE
from vendsight.core.settings import cache_folder
from vendsight.trainer.models.hub import IMAGENET_MEAN, IMAGENET_SPREAD, hub_file
from vendsight.trainer.models.quantise import hushed

DEFAULT = "facebook/dinov2-small"
_LAYERS = 6, 10  # one for print and texture, one for shape; the last ones tell kinds of thing apart, not brands


class _Tokens(nn.Module):
    """A uint8 BGR crop in, each patch's two unit vectors out."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.cut, self.norm = model.embeddings.patch_embeddings.projection, model.layernorm
        self.layers = model.encoder.layer[: max(_LAYERS)]
        blank = torch.zeros(1, 3, SIDE, SIDE)
        with torch.no_grad():  # the class token and the positions, which are the same for every crop
            self.fixed = nn.Parameter(model.embeddings(blank) - self._patches(blank))

    def forward(self, crop: Tensor) -> Tensor:
        pixels = (crop.float().flip(3) / 255 - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_SPREAD)
        x, taken = self._patches(pixels.permute(0, 3, 1, 2)) + self.fixed, []
        for depth, layer in enumerate(self.layers, 1):
            x = layer(x)
            if depth in _LAYERS:
                taken.append(nn.functional.normalize(self.norm(x)[:, 1:], dim=2))
        return torch.cat(taken, 2)

    def _patches(self, pixels: Tensor) -> Tensor:
        tokens = self.cut(pixels).flatten(2).transpose(1, 2)
        return torch.cat([torch.zeros_like(tokens[:, :1]), tokens], 1)


def encoder_file(repository: str = DEFAULT) -> Path:
    """Made once for each model, and kept."""
    weights = hub_file(repository, "model.safetensors")
    hub_file(repository, "config.json")
    key = repr((str(weights.resolve()), weights.stat().st_mtime_ns, _LAYERS, SIDE))
    path = cache_folder() / "recognisers" / f"{hashlib.sha256(key.encode()).hexdigest()[:16]}.onnx"
    if not path.exists():
        write_atomic(path, _export(weights.parent))
    return path


def _export(folder: Path) -> bytes:
    from transformers import Dinov2Model, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    tokens = _Tokens(Dinov2Model.from_pretrained(folder, attn_implementation="eager", use_safetensors=True)).eval()
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(), torch.no_grad(), hushed():
        warnings.simplefilter("ignore")
        exact, rounded = Path(scratch) / "exact.onnx", Path(scratch) / "rounded.onnx"
        crop = torch.zeros(1, SIDE, SIDE, 3, dtype=torch.uint8)
        torch.onnx.export(tokens, (crop,), exact, input_names=["crop"], opset_version=17, dynamo=False)
        # Seven bits, since with eight a processor without VNNI overflows and would score otherwise than this one.
        quantization.quantize_dynamic(exact, rounded, ["MatMul"], per_channel=True, reduce_range=True)
        return rounded.read_bytes()
