"""What the edge, the server and the trainer share."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from vendsight.core.detections import Detections
    from vendsight.core.detector import Detector
    from vendsight.core.errors import VendsightError

# ONNX Runtime reads this as it is imported, and otherwise reports usage to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["Detections", "Detector", "VendsightError"]

_MODULES = {"Detections": "detections", "Detector": "detector", "VendsightError": "errors"}


def __getattr__(name: str) -> Any:
    # Imported on first use: the server has no ONNX Runtime, and `--help` should not wait for one.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
