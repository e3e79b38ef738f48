"""Keeping a process with many threads small."""

import ctypes
import platform

from threadpoolctl import threadpool_limits

_M_ARENA_MAX = -8


def keep_lean() -> None:
    """With four cameras, a heap for each thread and numpy's own threads would double the agent's memory."""
    threadpool_limits(1, "blas")  # its products are small, and idle threads spin on cores that the models need
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)
