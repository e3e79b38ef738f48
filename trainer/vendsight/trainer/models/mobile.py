"""MobileNetV4-Conv-Small (Qin et al., 2024) as a detector's backbone, with its ImageNet weights from Hugging Face."""

from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from vendsight.trainer.models.hub import IMAGENET_MEAN, IMAGENET_SPREAD, hub_file
from vendsight.trainer.models.stock import modules

REPOSITORY = "timm/mobilenetv4_conv_small.e2400_r224_in1k"

# For each block of the two last stages: the kernels before and after it widens (0 for none), and how far it widens.
_STAGES = {
    5: (64, 96, [(5, 5, 3), (0, 3, 2), (0, 3, 2), (0, 3, 2), (0, 3, 2), (3, 0, 4)]),
    6: (96, 128, [(3, 3, 6), (5, 5, 4), (0, 5, 4), (0, 5, 3), (0, 3, 4), (0, 3, 4)]),
}
_PLAIN = ["conv_stem", "blocks.0.0.conv", "blocks.0.1.conv", "blocks.1.0.conv", "blocks.1.1.conv"]


class _Halving(nn.Conv2d):
    """A depthwise convolution of stride 2. Its gradient has no fast form on a CPU, but that of stride 1 has."""

    def forward(self, input: Tensor) -> Tensor:
        if not input.requires_grad or input.is_cuda:
            return super().forward(input)
        every = nn.functional.conv2d(input, self.weight, self.bias, 1, self.padding, 1, self.groups)
        return nn.functional.avg_pool2d(every, 1, 2)


class InvertedBottleneck(nn.Sequential):
    def __init__(self, given: int, width: int, before: int, after: int, widening: int) -> None:
        super().__init__()
        stride, wide = 1 if given == width else 2, given * widening
        self._adds = stride == 1
        if before:
            self.dw_start = modules.Conv(given, given, before, g=given, act=False)
        self.pw_exp = modules.Conv(given, wide, 1, act=nn.ReLU(inplace=True))
        if after:
            self.dw_mid = modules.Conv(wide, wide, after, stride, g=wide, act=nn.ReLU(inplace=True))
        if stride == 2:
            self.dw_mid.conv = _Halving(wide, wide, after, stride, after // 2, groups=wide, bias=False)
        self.pw_proj = modules.Conv(wide, width, 1, act=False)

    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x) if self._adds else super().forward(x)


def put_backbone(layers: Any) -> None:
    """Turn the first seven layers of `mobile.yaml`, which have only the right shapes, into the real ones."""
    for layer in layers[: len(_PLAIN)]:
        layer.act = nn.ReLU(inplace=True)
    for index, (given, width, blocks) in _STAGES.items():
        layers[index] = nn.Sequential(
            *(InvertedBottleneck(width if number else given, width, *block) for number, block in enumerate(blocks))
        )


def general_parts(layers: Any) -> list[nn.Module]:
    """The first layers and the depthwise filters, which suit any picture and are most of a CPU's step."""
    late = [module for index in _STAGES for module in layers[index].modules()]
    return [*layers[:3], *(module for module in late if isinstance(module, nn.Conv2d) and module.groups > 1)]


def load_pretrained(layers: Any) -> None:
    weights = load_file(hub_file(REPOSITORY, "model.safetensors"))
    blocks = {
        name: (layer, name.replace("conv_stem", "conv").removesuffix("conv") + "bn1")
        for name, layer in zip(_PLAIN, layers, strict=False)
    }
    for stage, index in enumerate(_STAGES, 2):
        for name, block in layers[index].named_modules():
            if isinstance(block, modules.Conv):
                blocks[f"blocks.{stage}.{name}.conv"] = block, f"blocks.{stage}.{name}.bn"
    for name, (block, norm) in blocks.items():
        block.conv.weight.data.copy_(weights[f"{name}.weight"])
        block.bn.load_state_dict({key: weights[f"{norm}.{key}"] for key in block.bn.state_dict()})
    # It was trained on standardised pixels, and gets them from 0 to 1 here.
    stem = layers[0]
    stem.conv.weight.data /= torch.tensor(IMAGENET_SPREAD)[:, None, None]
    stem.bn.running_mean += stem.conv.weight.data.sum((2, 3)) @ torch.tensor(IMAGENET_MEAN)
