"""A real server, trainer and agents in one process, talking over loopback."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from vendsight.cli.operator import Operator, connected, credentials_in
from vendsight.core.errors import StateError
from vendsight.edge.agent import Agent, running_agent
from vendsight.edge.config import EdgeSettings
from vendsight.edge.enroll import enroll
from vendsight.server.app import running_server
from vendsight.server.config import ServerSettings
from vendsight.trainer.rounds.worker import Worker

_PATIENCE = 600


@dataclass(frozen=True)
class Cabinet:
    name: str
    device_id: str
    agent: Agent


@dataclass(frozen=True)
class Fleet:
    operator: Operator
    trainer: Worker
    cabinets: list[Cabinet]

    def wait_for_version(self, version: int) -> None:
        def has_it(cabinet: Cabinet) -> bool:
            status = cabinet.agent.status()
            if status.error:
                raise StateError(f"{cabinet.name} refused version {version}: {status.error}")
            return status.version == version

        wait_until(lambda: all(map(has_it, self.cabinets)), f"the agents to take version {version}")


def wait_until(condition: Callable[[], object], what: str, seconds: float = _PATIENCE) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise StateError(f"gave up waiting for {what}")
        time.sleep(0.02)


@contextmanager
def running_trainer(home: Path, lesson_seconds: float = math.inf) -> Iterator[Worker]:
    """By default it teaches only when told to, and before a round, so that a seed repeats."""
    worker = Worker(credentials_in(home, "trainer"), home / "trainer", poll_seconds=0.1, lesson_seconds=lesson_seconds)
    thread = threading.Thread(target=worker.run, name="trainer", daemon=True)
    thread.start()
    try:
        yield worker
    finally:
        worker.stop()
        thread.join()


@contextmanager
def running_fleet(settings: ServerSettings, cabinets: int, seed: int) -> Iterator[Fleet]:
    with ExitStack() as stack:
        stack.enter_context(running_server(settings))
        trainer = stack.enter_context(running_trainer(settings.home))
        fleet = Fleet(stack.enter_context(connected(settings.home)), trainer, [])
        for number in range(1, cabinets + 1):
            name = f"cabinet-{number}"
            edge = EdgeSettings(home=settings.home / name, bundle=None)
            device_id = enroll(fleet.operator.call("CreateToken", name=name).token, edge).device_id
            agent = stack.enter_context(running_agent(edge, seed * cabinets + number))
            fleet.cabinets.append(Cabinet(name, device_id, agent))
        yield fleet
