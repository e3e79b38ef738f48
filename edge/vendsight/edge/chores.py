"""Background work that outlasts a missing server."""

import logging
import sqlite3
import threading
from collections.abc import Callable

import grpc

from vendsight.core.channel import backoff, describe_failure

log = logging.getLogger(__name__)


class Chore:
    """Runs a job on its own thread whenever it is woken or `every` seconds pass, and again after a failure."""

    def __init__(self, name: str, job: Callable[[], None], stopping: threading.Event, every: float | None) -> None:
        self._job, self._stopping, self._every = job, stopping, every
        self._woken = threading.Event()
        self._waits, self._complaint = backoff(), ""
        self.thread = threading.Thread(target=self._run, name=name, daemon=True)

    def wake(self) -> None:
        self._woken.set()

    def is_going_well(self) -> None:
        """Start again from short waits."""
        self._waits, self._complaint = backoff(), ""

    def _run(self) -> None:
        while True:
            self._woken.clear()
            if self._stopping.is_set():
                return
            try:
                self._job()
            except Exception as error:
                self._complain(error)
                self._woken.wait(next(self._waits))
            else:
                self.is_going_well()
                self._woken.wait(self._every)

    def _complain(self, error: Exception) -> None:
        """Once for each kind of failure: a cabinet may be offline for a month."""
        kind = str(error.code() if isinstance(error, grpc.RpcError) else type(error))
        if kind != self._complaint and not self._stopping.is_set():
            cause = describe_failure(error) if isinstance(error, grpc.RpcError) else str(error)
            expected = isinstance(error, grpc.RpcError | OSError | sqlite3.Error)
            log.warning("%s failed, and will be tried again: %s", self.thread.name, cause, exc_info=not expected)
        self._complaint = kind
