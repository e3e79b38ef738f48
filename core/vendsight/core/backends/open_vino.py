"""OpenVINO, on the CPU."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from vendsight.core.arrays import Array, Size
from vendsight.core.backends.base import Request, Slot

# Importing its model converter reports usage. OpenVINO loads without it.
_CONVERTER = "openvino.tools.ovc"
sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]
try:
    import openvino
finally:
    if sys.modules[_CONVERTER] is None:
        del sys.modules[_CONVERTER]


def is_installed(name: str) -> bool:
    return True


def compile_for(request: Request, input_wh: Size) -> Callable[[], Slot]:
    model = _core().read_model(request.model)
    model.reshape({"image": [1, input_wh[1], input_wh[0], 3]})
    settings: dict[str, Any] = {"NUM_STREAMS": str(request.streams)}
    if request.name.endswith("int8"):
        settings["INFERENCE_PRECISION_HINT"] = "f32"  # for the few layers between the quantised ones
    compiled = _core().compile_model(model, "CPU", settings)
    return lambda: _Slot(compiled)


@cache
def _core() -> Any:
    return openvino.Core()


class _Slot:
    def __init__(self, compiled: Any) -> None:
        self._request = compiled.create_infer_request()
        self.image = self._request.get_input_tensor().data[0]
        self._outputs = [tensor.data for tensor in self._request.output_tensors]

    def run(self) -> list[Array]:
        self._request.infer(share_outputs=True)
        return self._outputs
