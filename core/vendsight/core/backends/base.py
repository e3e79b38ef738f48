"""What every runtime offers: fixed buffers for one input shape, used by one frame at a time."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from vendsight.core.arrays import Array, Image, Size
from vendsight.core.bundle import Manifest

_SHAPES_KEPT = 4


class Slot(Protocol):
    image: Image  # write the input here

    def run(self) -> list[Array]:
        """The network's outputs, valid until the next run."""


@dataclass(frozen=True)
class Request:
    """What a runtime is asked to build."""

    name: str
    model: bytes
    model_sha256: str
    manifest: Manifest
    streams: int  # frames that will run at once; the cores are shared between them


Compile = Callable[[Request, Size], Callable[[], Slot]]


class Backend:
    """Each input shape is compiled apart, so that the graph is optimised for it."""

    def __init__(self, request: Request, compile_for: Compile) -> None:
        self.request, self.compile_for = request, compile_for
        self.probed_wh: Size | None = None  # compiled for the probe alone, and dropped if frames come in another
        self._lock = threading.Lock()
        self._shapes = lru_cache(_SHAPES_KEPT)(lambda size: (compile_for(request, size), list[Slot]()))

    @contextmanager
    def slot(self, input_wh: Size) -> Iterator[Slot]:
        with self._lock:
            if self.probed_wh not in (None, input_wh):
                self._shapes.cache_clear()
            self.probed_wh = None
            make, free = self._shapes(input_wh)
            slot = free.pop() if free else make()
        yield slot
        free.append(slot)
