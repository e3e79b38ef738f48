"""Using all cores on a stream of items, without holding them all."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_ahead(work: Callable[[T], R], items: Iterable[T], workers: int | None = None) -> Iterator[R]:
    """`map`, run on threads a few items ahead of the consumer. If `items` fails, what came before is still given."""
    workers = workers or min(cores(), 16)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(workers) as pool:
        source, failure = iter(items), None
        while failure is None or pending:
            while failure is None and len(pending) <= 2 * workers:
                try:
                    pending.append(pool.submit(work, next(source)))
                except Exception as error:
                    failure = error
            if pending:
                yield pending.popleft().result()
    if not isinstance(failure, StopIteration):
        raise failure
