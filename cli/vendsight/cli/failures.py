"""Errors that a user can mend, as one plain message."""

import importlib.util
import sys

from vendsight.core.errors import VendsightError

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
                return f"this command needs the `{extra}` extra: pip install 'vendsight[{extra}]'"
    if "grpc" in sys.modules and isinstance(error, sys.modules["grpc"].RpcError):
        from vendsight.core.channel import describe_failure

        return describe_failure(error)
    return None


def require(*extras: str) -> None:
    """For work that would only miss its extra much later."""
    for module in (module for extra in extras for module in _EXTRAS[extra]):
        if importlib.util.find_spec(module) is None:
            raise ModuleNotFoundError(name=module)
