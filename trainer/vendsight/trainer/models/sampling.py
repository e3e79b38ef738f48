"""YOLOv11-retail's blocks that change resolution."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from vendsight.trainer.models.attention import CBAM, SE
from vendsight.trainer.models.stock import modules


class CARAFE(nn.Module):
    """Doubles the resolution. Each new pixel is a mix of its 3×3 neighbourhood, with weights read from the content."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = min(max(channels // 4, 8), 64)
        self.compress = modules.Conv(channels, hidden, 1)
        self.encode = nn.Conv2d(hidden, 4 * 9, 3, padding=1)
        # Start close to nearest upsampling, so that pretrained layers after it still get what they know.
        nn.init.normal_(self.encode.weight, std=0.001)
        self.encode.bias = nn.Parameter(torch.tensor([0.0, 0, 0, 0, 4, 0, 0, 0, 0]).repeat(4))

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        weights = self.encode(self.compress(x)).permute(0, 2, 3, 1).reshape(-1, 4, 9).softmax(2)
        # Mixing at the low resolution makes it one small matrix product for each pixel, in plain ONNX operators.
        padded = functional.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        shifts = (slice(0, -2), slice(1, -1), slice(2, None))
        around = torch.cat([padded[:, rows, columns] for rows in shifts for columns in shifts], 3)
        mixed = (weights @ around.reshape(-1, 9, channels)).reshape(-1, width, 2, 2 * channels)
        return mixed.transpose(1, 2).reshape(batch, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)


class MFENet(nn.Module):
    """Stands in for a stride-2 convolution: a local, a context and a reassembled branch, mixed at half resolution."""

    def __init__(self, channels_in: int, channels_out: int) -> None:
        super().__init__()
        self.quarter = quarter = channels_in // 4
        half = channels_in - 2 * quarter
        self.local = modules.Conv(quarter, half, 3, 2)
        self.context = nn.Sequential(
            modules.Conv(quarter, half, 3, 2), CBAM(half), modules.Conv(half, half, 3), modules.SPPF(half, half)
        )
        self.reassembled = nn.Sequential(CARAFE(half), nn.BatchNorm2d(half), SE(half), nn.MaxPool2d(4))
        self.mix = modules.Conv(3 * half, channels_out, 1)

    def forward(self, x: Tensor) -> Tensor:
        local, context, lower = x[:, : self.quarter], x[:, self.quarter : 2 * self.quarter], x[:, 2 * self.quarter :]
        return self.mix(torch.cat([self.local(local), self.context(context), self.reassembled(lower)], 1))


class FuseModule(nn.Module):
    """Brings several layers to one stride, joins them and compresses them for the fourth head."""

    def __init__(self, sources: Sequence[int], channels: Sequence[int], strides: Sequence[int], stride: int) -> None:
        super().__init__()
        self.sources = list(sources)
        self.resample = nn.ModuleList(_resampler(own, stride) for own in strides)
        self.channels = channels[0]
        self.compress = modules.Conv(sum(channels), self.channels, 1)

    def forward(self, outputs: dict[int, Tensor]) -> Tensor:
        parts = [resample(outputs[source]) for source, resample in zip(self.sources, self.resample, strict=True)]
        return self.compress(torch.cat(parts, 1))


def _resampler(stride: int, wanted: int) -> nn.Module:
    if stride < wanted:
        return nn.MaxPool2d(wanted // stride)
    return nn.Upsample(scale_factor=stride // wanted) if stride > wanted else nn.Identity()
