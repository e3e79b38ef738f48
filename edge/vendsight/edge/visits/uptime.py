"""Time that no setting of the clock moves. It holds across restarts of the agent, but not of the box."""

import time
from functools import cache
from pathlib import Path


def uptime() -> float:
    """Seconds since the box started, which go on in its sleep."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


@cache
def boot_id() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
