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
from vendsight.edge.fleet.enroll import enroll
from vendsight.protos.v1 import operator_pb2 as pb
from vendsight.server.app import Running, running_server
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
    server: Running
    operator: Operator
    trainer: Worker
    cabinets: list[Cabinet]

    def wait_for_rollout(self) -> pb.Rollout:
        """Until the last rollout has ended, and every agent runs what it should."""

        def has_settled() -> bool:
            last, devices = list(self.operator.each("rollouts"))[-1], list(self.operator.each("devices"))
            ended = last.state in (pb.ROLLOUT_STATE_DONE, pb.ROLLOUT_STATE_ROLLED_BACK)
            for device in devices:
                if ended and device.status.error and not device.status.version:
                    raise StateError(f"{device.name} cannot run version {last.version}: {device.status.error}")
            return ended and all(device.status.version == device.desired_version for device in devices)

        wait_until(has_settled, "the rollout")
        return list(self.operator.each("rollouts"))[-1]


def wait_until(condition: Callable[[], object], what: str, seconds: float = _PATIENCE) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise StateError(f"gave up waiting for {what}")
        time.sleep(0.05)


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
        server = stack.enter_context(running_server(settings))
        trainer = stack.enter_context(running_trainer(settings.home))
        fleet = Fleet(server, stack.enter_context(connected(settings.home)), trainer, [])
        for number in range(1, cabinets + 1):
            name = f"cabinet-{number}"
            edge = EdgeSettings(home=settings.home / name, bundle=None, source=None, cameras=[])
            device_id = enroll(fleet.operator.call("CreateToken", name=name).token, edge).device_id
            agent = stack.enter_context(running_agent(edge, seed * cabinets + number))
            fleet.cabinets.append(Cabinet(name, device_id, agent))
        yield fleet
