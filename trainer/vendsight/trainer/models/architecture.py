"""The named architectures: a stock Ultralytics layout and the papers' changes to it."""

import re
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from vendsight.core.errors import InputError, describe_invalid
from vendsight.core.nms import Suppression
from vendsight.trainer.models.stock import CONFIGS

DEFAULT = "yolo11-mobile"  # the only one whose pretrained weights Hugging Face has
FROM_SCRATCH = "yolo11-n"


class Switches(BaseModel):
    """Changes to stock YOLO11. `NAME:key=value,...` sets any of them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    ema: bool = False  # two EMA blocks in place of C2PSA
    eca: bool = False  # ECA after them
    mfenet: Literal["off", "p3", "p4", "p5", "p4+p5", "p3+p4+p5"] = "off"  # the stages that it leads into
    carafe: bool = False
    attention: Literal["off", "cbam", "se", "eca", "ca"] = "off"  # after the last neck stage
    fuse: Literal["off", "32", "4"] = "off"  # the stride of the fourth head
    loss: Literal["ciou", "xiou", "diou", "giou"] = "ciou"
    nms: Literal["hard", "xiou"] = "hard"


class Architecture(BaseModel):
    """All that it takes to build a network again; a bundle stores it as JSON."""

    model_config = ConfigDict(frozen=True)

    name: str
    layout: dict[str, Any]  # in Ultralytics' model format
    switches: Switches = Switches()
    backbone: Literal["layout", "mobilenetv4"] = "layout"
    pretrained: str | None = None  # the Ultralytics checkpoint that fits it best
    built_for: int | None = None  # classes; it sets the class branch's width, which must outlast new products

    @property
    def suppression(self) -> Suppression:
        return Suppression(method="xiou", threshold=0.5) if self.switches.nms == "xiou" else Suppression()


_FAMILIES: dict[str, dict[str, Any]] = {
    "yolo11": {},
    "yolo11-ema": {"ema": True},
    "yolo11-eca": {"attention": "eca"},
    "wca-det": {"ema": True, "eca": True},
    "yolo11-retail": {"mfenet": "p5", "carafe": True, "attention": "cbam", "fuse": "32", "loss": "xiou", "nms": "xiou"},
}
_STOCK = {
    r"yolov5-?([nsmlx])u?": ("v5/yolov5.yaml", "yolov5{}u.pt"),
    r"yolov5u-([nsmlx])": ("v5/yolov5.yaml", "yolov5{}u.pt"),
    r"yolov8-?([nsmlx])": ("v8/yolov8.yaml", "yolov8{}.pt"),
    r"yolov9-?([tsmce])": ("v9/yolov9{}.yaml", "yolov9{}.pt"),
    r"yolov10-?([nsmblx])": ("v10/yolov10{}.yaml", "yolov10{}.pt"),
    r"yolo26-?([nsmlx])": ("26/yolo26.yaml", "yolo26{}.pt"),
}
_MOBILE = "yolo11-mobile"
_LAYOUT_FREE = {"loss", "nms"}


def named(name: str) -> Architecture:
    """The architecture for a name such as `wca-det-n`, `yolov8s` or `yolo11-retail-n:attention=se,fuse=off`."""
    base, _, options = name.lower().partition(":")
    changes = dict(option.partition("=")[::2] for option in options.split(",") if option)
    pretrained: str | None
    if (match := re.fullmatch(r"(.+?)-?(n|s|m|l|x|paper)", base)) and match[1] in _FAMILIES:
        family, scale = match.groups()
        layout, pretrained = _yolo11(scale), f"yolo11{'s' if scale == 'paper' else scale}.pt"
        changes = _FAMILIES[family] | changes
    else:
        layout, pretrained = (_mobile(), None) if base == _MOBILE else _stock(base)
        if changes.keys() - _LAYOUT_FREE:
            raise InputError(f"{name}: only `loss` and `nms` can be switched on {base}; the rest need YOLO11")
    try:
        return Architecture(
            name=name.lower(),
            layout=layout,
            switches=Switches.model_validate(changes),
            backbone="mobilenetv4" if base == _MOBILE else "layout",
            pretrained=pretrained,
        )
    except ValidationError as error:
        raise InputError(f"{name}: {describe_invalid(error)}") from None


def _layout(file: str, scale: str) -> dict[str, Any]:
    return yaml.safe_load((CONFIGS / file).read_text(encoding="utf-8")) | {"scale": scale}


def _mobile() -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name("mobile.yaml").read_text(encoding="utf-8"))


def _yolo11(scale: str) -> dict[str, Any]:
    if scale != "paper":
        return _layout("11/yolo11.yaml", scale)
    # Ultralytics puts C3k inside every C3k2, as the paper's scale has it, when the scale is called "m".
    return _layout("11/yolo11.yaml", "m") | {"scales": {"m": [0.75, 0.5, 1024]}}


def _stock(name: str) -> tuple[dict[str, Any], str]:
    for pattern, (file, pretrained) in _STOCK.items():
        if match := re.fullmatch(pattern, name):
            return _layout(file.format(match[1]), match[1]), pretrained.format(match[1])
    raise InputError(
        f"unknown architecture {name!r}. Take {_MOBILE}, one of {', '.join(_FAMILIES)} with a scale "
        "(-n, -s or -paper), or a stock model such as yolov5su, yolov8s, yolov9t, yolov10s or yolo26n"
    )
