"""Choosing the fastest back end that passes the bundle's probe on this box, and remembering it."""

import hashlib
import logging
import platform
import time
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from vendsight.core.backends.base import Backend, Request
from vendsight.core.bundle import INT8_ONNXRUNTIME, INT8_OPENVINO, MODEL, PROBE, Bundle
from vendsight.core.errors import BundleError, InputError
from vendsight.core.files import write_atomic
from vendsight.core.images import size_of
from vendsight.core.probe import Probe
from vendsight.core.settings import cache_folder
from vendsight.core.threads import cores

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Kind:
    runtime: str
    file: str = MODEL
    exact: bool = False  # full precision
    on_gpu: bool = False


KINDS = {
    "tensorrt": Kind("onnx_runtime", on_gpu=True),
    "tensorrt-fp32": Kind("onnx_runtime", exact=True, on_gpu=True),
    "cuda": Kind("onnx_runtime", exact=True, on_gpu=True),
    "openvino-int8": Kind("open_vino", INT8_OPENVINO),
    "openvino": Kind("open_vino"),  # bfloat16 where the processor has it
    "cpu-int8": Kind("onnx_runtime", INT8_ONNXRUNTIME),
    "cpu": Kind("onnx_runtime", exact=True),
}
_TIMED_RUNS = 12
_CLEARLY_FASTER = 0.8  # the kinds are in their usual order of speed, which a busy moment must not overturn
_REMEMBERED_SECONDS = 30 * 86400


def installed(bundle: Bundle) -> list[str]:
    """The back ends that this box has, and the bundle has a file for."""
    return [name for name, kind in KINDS.items() if kind.file in bundle.manifest.files and _runtime(name)]


def open_backend(bundle: Bundle, wanted: str = "auto") -> tuple[Backend, str]:
    """The back end, and why a GPU is not used if one is installed."""
    if wanted != "auto":
        if wanted not in KINDS or KINDS[wanted].file not in bundle.manifest.files or not _runtime(wanted):
            raise InputError(
                f"there is no back end {wanted!r} for this bundle here; take {', '.join(installed(bundle))}"
            )
        return start(bundle, wanted), ""
    memo = _memo(bundle)
    is_fresh = memo.exists() and abs(time.time() - memo.stat().st_mtime) < _REMEMBERED_SECONDS
    if is_fresh and (name := memo.read_text()) in KINDS and _runtime(name):
        with suppress(BundleError):
            return start(bundle, name), ""
    if not (names := installed(bundle)):
        raise ModuleNotFoundError("no runtime is installed", name="onnxruntime")
    best: tuple[float, Backend] | None = None
    failures = {}
    for name in names:
        if best and (
            KINDS[best[1].request.name].on_gpu or (best[1].request.name.endswith("int8") and KINDS[name].exact)
        ):
            continue  # it cannot be faster, and trying it costs a download or an engine's build
        try:
            backend = start(bundle, name)
            seconds = _seconds(backend, Probe.load(bundle.verified(PROBE)))
            best = (seconds, backend) if best is None or seconds < _CLEARLY_FASTER * best[0] else best
        except BundleError as error:
            failures[name] = str(error)
    if best is None:
        raise BundleError(f"{bundle.folder} runs on no back end. {'; '.join(dict.fromkeys(failures.values()))}")
    backend, name = best[1], best[1].request.name
    for failure in failures.values():
        log.info("Running on %s. %s", name, failure)
    fallback = "" if KINDS[name].on_gpu else "; ".join(why for failed, why in failures.items() if KINDS[failed].on_gpu)
    if not fallback:  # a GPU that failed is tried again at every start
        with suppress(OSError):
            write_atomic(memo, name.encode())
    return backend, fallback


def start(bundle: Bundle, name: str) -> Backend:
    """One back end, proved on the probe twice with a blank between, since a stuck GPU repeats its first result."""
    kind, probe = KINDS[name], Probe.load(bundle.verified(PROBE))
    model = bundle.verified(kind.file).read_bytes()
    request = Request(name, model, bundle.manifest.files[kind.file].sha256, bundle.manifest, streams=1)
    backend = Backend(request, _runtime(name).compile_for)
    try:
        with backend.slot(size_of(probe.image)) as slot:
            for _ in range(2):
                slot.image[:] = 0
                slot.run()
                slot.image[:] = probe.image
                probe.check(slot.run(), bundle.manifest.strides, kind.exact)
    except Exception as error:  # the runtimes' errors share no other base class
        raise BundleError(f"{name} failed: {error}") from error
    backend.probed_wh = size_of(probe.image)
    return backend


def _runtime(name: str) -> Any:
    try:
        runtime = import_module(f"vendsight.core.backends.{KINDS[name].runtime}")
    except ImportError:
        return None
    return runtime if runtime.is_installed(name) else None


def _seconds(backend: Backend, probe: Probe) -> float:
    times = []
    with backend.slot(size_of(probe.image)) as slot:
        for _ in range(_TIMED_RUNS):
            began = time.perf_counter()
            slot.run()
            times.append(time.perf_counter() - began)
    backend.probed_wh = size_of(probe.image)
    return min(times)


def _memo(bundle: Bundle) -> Path:
    """The choice holds for every version of one architecture, until the box or its runtimes change."""
    manifest, versions = bundle.manifest, []
    for package in ("onnxruntime", "onnxruntime-gpu", "openvino"):
        with suppress(metadata.PackageNotFoundError):
            versions.append((package, metadata.version(package)))
    key = manifest.architecture, manifest.imgsz, sorted(manifest.files), versions, platform.node(), cores()
    return cache_folder() / "backends" / hashlib.sha256(repr(key).encode()).hexdigest()[:24]
