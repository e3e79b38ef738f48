"""A detector's network: stock layers from Ultralytics, with the papers' blocks put in their places."""

import copy
import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from vendsight.core.errors import InputError
from vendsight.trainer.models import attention, mobile
from vendsight.trainer.models.architecture import Architecture
from vendsight.trainer.models.fusing import fuse_blocks
from vendsight.trainer.models.sampling import CARAFE, FuseModule, MFENet
from vendsight.trainer.models.stock import modules, quiet, tasks

# Places in the YOLO11 layout.
_DOWNSAMPLERS = {"p3": 3, "p4": 5, "p5": 7}
_C2PSA, _LAST_NECK = 10, 22
_UPSAMPLERS = (11, 14)
_FUSED = {"32": (6, _C2PSA, _LAST_NECK), "4": (2, 16)}

_PROBE_SIDE = 128


class Prediction(NamedTuple):
    sides: Tensor  # (batch, anchors, 4, bins): logits of the distance to each side; with one bin, the distance
    logits: Tensor  # (batch, anchors, classes)
    anchors: Tensor  # (anchors, 2): centres, in pixels
    strides: Tensor  # (anchors, 1)

    def distances(self) -> Tensor:
        """(batch, anchors, 4) from the anchor to the left, top, right and bottom, in strides."""
        bins = self.sides.shape[3]
        if bins == 1:
            return self.sides[..., 0]
        return self.sides.softmax(3) @ torch.arange(int(bins), dtype=self.sides.dtype, device=self.sides.device)

    def xyxy(self) -> Tensor:
        reach = self.distances() * self.strides
        return torch.cat([self.anchors - reach[..., :2], self.anchors + reach[..., 2:]], 2)


class Network(nn.Module):
    """Layers keep their stock numbers and names, so that a stock checkpoint fits all that is unchanged."""

    def __init__(self, architecture: Architecture, names: list[str]) -> None:
        super().__init__()
        self.architecture, self.names = architecture, names
        self.model: Any = _stock_layers(architecture.layout, architecture.built_for or len(names))
        self.after = nn.ModuleDict()  # blocks that follow the layer whose number is their key
        self.fourth: FuseModule | None = None
        self.backbone_layers = len(architecture.layout["backbone"])
        self._takes_bytes = False
        self._routes: list[Any] = [layer.f for layer in self.model]
        if architecture.backbone == "mobilenetv4":
            mobile.put_backbone(self.model)
        self._apply_switches()
        self.strides = [_PROBE_SIDE // level.shape[2] for level in self.levels(self._dry_run())]
        self._initialise()

    @property
    def head(self) -> Any:
        return self.model[-1]

    def forward(self, images: Tensor) -> Prediction:
        """`images` is (batch, height, width, 3) uint8 BGR, as the letterbox leaves it."""
        return self.predict(self.levels(self.run_layers(images)))

    def run_layers(self, images: Tensor) -> dict[int, Tensor]:
        """The output of every layer before the head, by number."""
        x = images.float() if self._takes_bytes else images.flip(3) / 255
        x = x.permute(0, 3, 1, 2)  # channels-last in memory
        outputs: dict[int, Tensor] = {}
        for index, route in enumerate(self._routes[:-1]):
            if isinstance(route, int):
                x = self.model[index](x if route == -1 else outputs[route % index])
            else:
                x = self.model[index]([outputs[source % index] for source in route])
            outputs[index] = x = self.after[str(index)](x) if str(index) in self.after else x
        return outputs

    def levels(self, outputs: dict[int, Tensor]) -> list[Tensor]:
        """The feature maps that the head reads."""
        levels = [outputs[source] for source in self._routes[-1]]
        return [*levels, self.fourth(outputs)] if self.fourth else levels

    def maps(self, levels: list[Tensor]) -> list[Tensor]:
        """For each level, the sides' and the classes' logits, channels last."""
        pairs = zip(levels, self.head.cv2, self.head.cv3, strict=True)
        return [branch(level).permute(0, 2, 3, 1) for level, *branches in pairs for branch in branches]

    def predict(self, levels: list[Tensor]) -> Prediction:
        maps = self.maps(levels)
        sides = [side.reshape(len(side), -1, 4, self.head.reg_max) for side in maps[0::2]]
        logits, anchors, strides = [scores.flatten(1, 2) for scores in maps[1::2]], [], []
        for level, stride in zip(levels, self.strides, strict=True):
            height, width = level.shape[2:]
            rows, columns = (torch.arange(side, device=level.device).float() for side in (height, width))
            y, x = torch.meshgrid(rows, columns, indexing="ij")
            anchors.append((torch.stack([x, y], 2).reshape(-1, 2) + 0.5) * stride)
            strides.append(torch.full_like(anchors[-1][:, :1], stride))
        return Prediction(
            torch.cat(sides, 1).float(), torch.cat(logits, 1).float(), torch.cat(anchors), torch.cat(strides)
        )

    def backbone(self) -> list[nn.Module]:
        """The layers that a head round leaves alone."""
        extras = [block for key, block in self.after.items() if int(key) < self.backbone_layers]
        return [*self.model[: self.backbone_layers], *extras]

    def fused(self) -> "Network":
        """A copy for inference, with batch norms, the colour order and the input's scale folded into the filters."""
        fused = copy.deepcopy(self).eval()
        fuse_blocks(fused)
        if isinstance(first := fused.model[0], modules.Conv) and not fused._takes_bytes:
            first.conv.weight.data = first.conv.weight.data.flip(1) / 255
            fused._takes_bytes = True
        return fused

    def _dry_run(self) -> dict[int, Tensor]:
        self.eval()
        with torch.no_grad():
            return self.run_layers(torch.zeros(1, _PROBE_SIDE, _PROBE_SIDE, 3, dtype=torch.uint8))

    def _apply_switches(self) -> None:
        switches, stock = self.architecture.switches, self._dry_run()

        def width(index: int) -> int:
            return stock[index].shape[1]

        if switches.ema:
            self.model[_C2PSA] = nn.Sequential(attention.EMA(width(_C2PSA)), attention.EMA(width(_C2PSA)))
        if switches.eca:
            self.after[str(_C2PSA)] = attention.ECA(width(_C2PSA))
        for stage, index in _DOWNSAMPLERS.items():
            if stage in switches.mfenet:
                self.model[index] = MFENet(width(index - 1), width(index))
        for index in _UPSAMPLERS if switches.carafe else ():
            self.model[index] = CARAFE(width(index))
        if switches.attention != "off":
            self.after[str(_LAST_NECK)] = attention.BY_NAME[switches.attention](width(_LAST_NECK))
        if sources := _FUSED.get(switches.fuse):
            strides = [_PROBE_SIDE // stock[source].shape[2] for source in sources]
            self.fourth = FuseModule(sources, [width(source) for source in sources], strides, int(switches.fuse))
            widths = [*map(width, self._routes[-1]), self.fourth.channels]
            self.model[-1] = modules.Detect(self.head.nc, ch=widths)

    def _initialise(self) -> None:
        # Every model is served through one decode and one NMS, so the NMS-free twin heads are not needed.
        for name in ("one2one_cv2", "one2one_cv3", "dfl"):
            if hasattr(self.head, name):
                delattr(self.head, name)
        for box_branch, class_branch, stride in zip(self.head.cv2, self.head.cv3, self.strides, strict=True):
            nn.init.constant_(box_branch[-1].bias, 2.0)
            if class_branch[-1].out_channels != len(self.names):
                class_branch[-1] = nn.Conv2d(class_branch[-1].in_channels, len(self.names), 1)
            # Start from about five objects in a 640 px picture, or the first steps only learn "nothing here".
            nn.init.constant_(class_branch[-1].bias, math.log(5 / len(self.names) / (640 / stride) ** 2))
        for module in self.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eps, module.momentum = 1e-3, 0.03  # what stock checkpoints were trained with


def _stock_layers(layout: dict[str, Any], classes: int) -> nn.Sequential:
    # Ultralytics evaluates `activation` and calls any name that it is given, and layouts arrive in files.
    if layout.get("activation") not in (None, "nn.SiLU()", "torch.nn.SiLU()"):
        raise InputError(f"models with the activation {layout['activation']!r} are not supported")
    for _, _, kind, _ in layout["backbone"] + layout["head"]:
        block = getattr(nn, kind[3:], None) if kind.startswith("nn.") else getattr(modules, kind, None)
        if not (isinstance(block, type) and issubclass(block, nn.Module)) or kind == "TorchVision":
            raise InputError(f"models with a {kind!r} layer are not supported")
    if (kind := layout["head"][-1][2]) not in ("Detect", "v10Detect"):
        raise InputError(f"this model ends in a {kind} head; rounds can tune only plain box detectors")
    with quiet():
        return tasks.parse_model(copy.deepcopy(layout) | {"nc": classes}, ch=3, verbose=False)[0]
