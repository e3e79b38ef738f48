"""Running a bundle's network on ONNX Runtime, on the best provider that really works."""

import logging
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from vendsight.core.arrays import Array, Image, Size
from vendsight.core.bundle import MODEL, PROBE, Bundle
from vendsight.core.errors import BundleError, InputError
from vendsight.core.images import size_of
from vendsight.core.probe import Probe
from vendsight.core.settings import cache_folder

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

log = logging.getLogger(__name__)
onnxruntime.disable_telemetry_events()

PROVIDERS = {"tensorrt": "TensorrtExecutionProvider", "cuda": "CUDAExecutionProvider", "cpu": "CPUExecutionProvider"}
_SHAPES_KEPT = 8


class Backend:
    """One model on one provider. Each input shape gets its own session, so that the graph is optimised for it."""

    def __init__(self, name: str, model: bytes, model_sha256: str) -> None:
        self.name = name
        self._model = model
        self._model_sha256 = model_sha256
        self._session = lru_cache(_SHAPES_KEPT)(self._open)

    def run(self, image: Image) -> tuple[Array, Array]:
        """(anchors, 4) boxes in the image's pixels and (anchors, classes) scores."""
        xyxy, scores = self._session(size_of(image)).run(None, {"image": image[None]})
        return xyxy[0], scores[0]

    def _open(self, input_wh: Size) -> Any:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 3
        options.add_free_dimension_override_by_name("width", input_wh[0])
        options.add_free_dimension_override_by_name("height", input_wh[1])
        options.add_session_config_entry("session.force_spinning_stop", "1")  # no busy threads between frames
        session = onnxruntime.InferenceSession(self._model, options, self._providers(input_wh))
        session.disable_fallback()
        # A provider whose libraries are missing is still listed, and the session quietly takes the next.
        if (real := session.get_providers()[0]) != PROVIDERS[self.name]:
            raise BundleError(f"its libraries did not load, and ONNX Runtime took {real}")
        return session

    def _providers(self, input_wh: Size) -> list[Any]:
        names = list(PROVIDERS)
        providers: list[Any] = [PROVIDERS[name] for name in names[names.index(self.name) :]]
        if self.name == "tensorrt":
            # TensorRT's own cache key can ignore weights, which would run the old model after a head round.
            engines: Path = cache_folder() / "tensorrt" / "{}-{}x{}".format(self._model_sha256, *input_wh)
            engines.mkdir(parents=True, exist_ok=True)
            providers[0] = (providers[0], {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(engines)})
        return providers


def open_backend(bundle: Bundle, wanted: str = "auto") -> Backend:
    """The first of TensorRT, CUDA and the CPU that loads and passes the bundle's probe."""
    installed = [name for name, provider in PROVIDERS.items() if provider in onnxruntime.get_available_providers()]
    if wanted != "auto" and wanted not in installed:
        raise InputError(f"the back end {wanted!r} is not installed; this box has: {', '.join(installed)}")
    if "cuda" in installed and hasattr(onnxruntime, "preload_dlls"):  # JetPack's older wheel lacks it
        onnxruntime.preload_dlls()
    model = bundle.verified(MODEL).read_bytes()
    probe = Probe.load(bundle.verified(PROBE))
    failures = []
    for name in installed if wanted == "auto" else [wanted]:
        backend = Backend(name, model, bundle.manifest.files[MODEL].sha256)
        try:
            probe.check(*backend.run(probe.image))
        except Exception as error:  # ONNX Runtime's errors share no other base class
            failures.append(f"{name}: {error}")
            continue
        for failure in failures:
            log.warning("Running on %s, because a faster back end failed. %s", name, failure)
        return backend
    raise BundleError(f"{bundle.folder} runs on no back end. {'; '.join(failures)}")
