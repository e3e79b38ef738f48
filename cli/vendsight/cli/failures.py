"""Errors that a user can mend, as one plain message."""

import importlib.util
import sys

from vendsight.core.errors import StateError, VendsightError

_EXTRAS = {
    "edge": ["onnxruntime"],
    "server": [
        "alembic",
        "apscheduler",
        "fastapi",
        "grpc_health",
        "grpc_reflection",
        "obstore",
        "sqlalchemy",
        "uvicorn",
    ],
    "postgres": ["psycopg"],
    "trainer": [
        "faster_coco_eval",
        "jinja2",
        "matplotlib",
        "onnx",
        "safetensors",
        "torch",
        "transformers",
        "ultralytics",
    ],
}


def describe(error: Exception) -> str | None:
    """None for a fault of the program's own, which keeps its traceback."""
    if isinstance(error, VendsightError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, ModuleNotFoundError):
        for extra, modules in _EXTRAS.items():
            if (error.name or "").partition(".")[0] in modules:
                return _install_line([extra])
    if "grpc" in sys.modules and isinstance(error, sys.modules["grpc"].RpcError):
        from vendsight.core.channel import describe_failure

        return describe_failure(error)
    return None


def require(*extras: str) -> None:
    """For work that would only miss its extra much later."""
    if missing := [extra for extra in extras if not all(map(importlib.util.find_spec, _EXTRAS[extra]))]:
        raise StateError(_install_line(missing))


def _install_line(extras: list[str]) -> str:
    return f"this command needs more to be installed: pip install 'vendsight[{','.join(extras)}]'"
