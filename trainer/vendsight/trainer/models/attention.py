"""Attention blocks. Each reweights a feature map and keeps its shape."""

import torch
from torch import Tensor, nn


class EMA(nn.Module):
    """Efficient Multi-Scale Attention (Ouyang et al.), with the residual of WCA-Det's equation 3."""

    def __init__(self, channels: int, groups: int = 8) -> None:
        super().__init__()
        self.width = width = channels // groups
        self.strip = nn.Conv2d(width, width, 1)
        self.local = nn.Conv2d(width, width, 3, padding=1)
        self.norm = nn.GroupNorm(width, width)

    def forward(self, x: Tensor) -> Tensor:
        grouped = x.reshape(-1, self.width, x.shape[2], x.shape[3])
        # A 1×1 convolution treats rows and columns alike, so they need not be joined and split again.
        rows = self.strip(grouped.mean(3, keepdim=True)).sigmoid()
        columns = self.strip(grouped.mean(2, keepdim=True)).sigmoid()
        local = self.local(grouped)
        gated = self.norm(grouped * rows * columns)
        response = (_channel_shares(gated) * local + _channel_shares(local) * gated).sum(1, keepdim=True)
        return (grouped * (1 + response.sigmoid())).reshape_as(x)


def _channel_shares(x: Tensor) -> Tensor:
    return x.mean((2, 3), keepdim=True).softmax(1)


class ECA(nn.Module):
    """Efficient Channel Attention: WCA-Det's equations 4 to 6. Three weights, whatever the width."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = nn.Conv1d(1, 1, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.mix(x.mean((2, 3))[:, None]).sigmoid()[:, 0, :, None, None]


def _bottleneck(channels: int) -> nn.Sequential:
    hidden = max(channels // 16, 8)
    return nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1))


class SE(nn.Module):
    """Squeeze and excitation."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.excite = _bottleneck(channels)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.excite(x.mean((2, 3), keepdim=True)).sigmoid()


class CBAM(nn.Module):
    """Channel, then spatial attention: YOLOv11-retail's equations 1 to 4."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channel = _bottleneck(channels)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        x = x * (self.channel(x.mean((2, 3), keepdim=True)) + self.channel(x.amax((2, 3), keepdim=True))).sigmoid()
        return x * self.spatial(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)).sigmoid()


class CoordinateAttention(nn.Module):
    """Coordinate attention (Hou et al.): one gate for each row and one for each column."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(channels // 32, 8)
        self.squeeze = nn.Sequential(nn.Conv2d(channels, hidden, 1, bias=False), nn.BatchNorm2d(hidden), nn.Hardswish())
        self.rows = nn.Conv2d(hidden, channels, 1)
        self.columns = nn.Conv2d(hidden, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        height = x.shape[2]
        strips = self.squeeze(torch.cat([x.mean(3), x.mean(2)], 2)[..., None])
        rows, columns = self.rows(strips[:, :, :height]), self.columns(strips[:, :, height:])
        return x * rows.sigmoid() * columns.sigmoid().transpose(2, 3)


BY_NAME = {"cbam": CBAM, "se": SE, "eca": ECA, "ca": CoordinateAttention}
