"""ONNX Runtime: TensorRT, CUDA and the CPU, all through the same bound buffers."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnxruntime

from vendsight.core.arrays import Array, Size
from vendsight.core.backends.base import Request, Slot
from vendsight.core.errors import BundleError
from vendsight.core.settings import cache_folder
from vendsight.core.threads import cores

onnxruntime.disable_telemetry_events()

_TENSORRT, _CUDA, _CPU = "TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider"
_PROVIDERS = {"tensorrt": _TENSORRT, "cuda": _CUDA, "cpu": _CPU}
# ONNX Runtime captures a CUDA graph in global mode, in which any other thread's copy or allocation fails.
_ONE_ON_THE_GPU = threading.Lock()


def is_installed(name: str) -> bool:
    return _PROVIDERS[name.partition("-")[0]] in onnxruntime.get_available_providers()


def compile_for(request: Request, input_wh: Size) -> Callable[[], Slot]:
    if request.name.startswith("cpu"):
        session = _open(request, input_wh, graph=False)
        return lambda: _Slot(session, request, input_wh, "cpu")
    if hasattr(onnxruntime, "preload_dlls"):  # JetPack's older wheel lacks it
        onnxruntime.preload_dlls()
    return lambda: _GpuSlot(request, input_wh)


def providers(request: Request, input_wh: Size, graph: bool) -> list[tuple[str, dict[str, Any]]]:
    if request.name.startswith("cpu"):
        return [(_CPU, {})]
    if request.name == "cuda":
        return [(_CUDA, {"enable_cuda_graph": int(graph)}), (_CPU, {})]
    # TensorRT's own cache key can ignore weights, which would run the old model after a head round.
    shared = cache_folder() / "tensorrt"
    engines = shared / "{}-{}-{}x{}".format(request.model_sha256, request.name, *input_wh)
    engines.mkdir(parents=True, exist_ok=True)
    options = {
        "trt_fp16_enable": request.name == "tensorrt",
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(engines),
        "trt_timing_cache_enable": True,  # shared by all versions, so that the next one builds sooner
        "trt_timing_cache_path": str(shared),
        "trt_cuda_graph_enable": graph,
    }
    return [(_TENSORRT, options), (_CUDA, {}), (_CPU, {})]


def _open(request: Request, input_wh: Size, graph: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = max(cores() // request.streams, 1) if request.streams > 1 else 0
    options.add_free_dimension_override_by_name("width", input_wh[0])
    options.add_free_dimension_override_by_name("height", input_wh[1])
    options.add_session_config_entry("session.force_spinning_stop", "1")  # no busy threads between frames
    wanted = providers(request, input_wh, graph)
    session = onnxruntime.InferenceSession(request.model, options, wanted, enable_fallback=False)
    session.disable_fallback()
    # A provider whose libraries are missing is still listed, and the session quietly takes the next.
    if (real := session.get_providers()[0]) != wanted[0][0]:
        raise BundleError(f"its libraries did not load, and ONNX Runtime took {real}")
    return session


class _Slot:
    def __init__(self, session: Any, request: Request, input_wh: Size, device: str) -> None:
        self._session, self._binding, self._on_host = session, session.io_binding(), device == "cpu"
        self._batch = np.zeros((1, input_wh[1], input_wh[0], 3), np.uint8)
        self.image = self._batch[0]
        # On the CPU these values are the arrays themselves; on a GPU they are fixed buffers, as CUDA graphs need.
        self._outputs = [np.zeros(shape, np.float32) for shape in request.manifest.output_shapes(input_wh)]
        self._input, *self._values = (
            onnxruntime.OrtValue.ortvalue_from_numpy(array, device, 0) for array in (self._batch, *self._outputs)
        )
        self._binding.bind_ortvalue_input("image", self._input)
        for output, value in zip(session.get_outputs(), self._values, strict=True):
            self._binding.bind_ortvalue_output(output.name, value)

    def run(self) -> list[Array]:
        if not self._on_host:
            self._input.update_inplace(self._batch)
        self._session.run_with_iobinding(self._binding)
        return self._outputs if self._on_host else [value.numpy() for value in self._values]


class _GpuSlot:
    """A CUDA graph belongs to one session, one set of buffers and the thread that captured it."""

    def __init__(self, request: Request, input_wh: Size) -> None:
        self._thread = ThreadPoolExecutor(1)
        try:
            self._slot = self._thread.submit(self._start, request, input_wh, True).result()
        except Exception:  # graphs are refused when a layer has to run on the CPU
            self._slot = self._thread.submit(self._start, request, input_wh, False).result()
        self.image = self._slot.image

    def run(self) -> list[Array]:
        with _ONE_ON_THE_GPU:
            return self._thread.submit(self._slot.run).result()

    @staticmethod
    def _start(request: Request, input_wh: Size, graph: bool) -> _Slot:
        session = _open(request, input_wh, graph)  # builds the engine, so the serving version must not wait for it
        with _ONE_ON_THE_GPU:
            slot = _Slot(session, request, input_wh, "cuda")
            slot.run()
        return slot
