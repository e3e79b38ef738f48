"""A real server on loopback, and real agents for it."""

import socket
from contextlib import ExitStack, contextmanager
from functools import partial

import grpc
import pytest

from vendsight.cli.operator import connected
from vendsight.cli.simulation import fleet as simulation
from vendsight.core.channel import open_channel
from vendsight.core.credentials import Credentials
from vendsight.edge.agent import running_agent
from vendsight.edge.config import EdgeSettings
from vendsight.edge.fleet.enroll import enroll
from vendsight.protos.v1.device_pb2_grpc import DeviceServiceStub
from vendsight.server.app import running_server
from vendsight.server.config import ServerSettings

wait_until = partial(simulation.wait_until, what="the test's condition", seconds=240)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def refused(code, match=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code().name == code and match in caught.value.details(), caught.value


class Site:
    """One server, which can be stopped and started again on the same port."""

    def __init__(self, folder, **settings):
        quiet = {"console": {"listen": None}, "teacher": {"enabled": False}, "rollout": {"soak_seconds": 0}}
        self.folder = folder
        self.settings = ServerSettings(
            **{"home": folder / "server", "listen": f"127.0.0.1:{free_port()}", **quiet, **settings}
        )
        self.clients = ExitStack()
        self.start()

    def start(self):
        self._running = ExitStack()
        self.server = self._running.enter_context(running_server(self.settings))
        self.operator = self._running.enter_context(connected(self.settings.home))
        self.call, self.home = self.operator.call, self.server.home

    def stop(self):
        self._running.close()

    def close(self):
        self.clients.close()
        self.stop()

    def listed(self, kind, **fields):
        return list(self.operator.each(kind, **fields))

    def enrolled(self, name="cabinet", **settings):
        edge = EdgeSettings(home=self.folder / name, **settings)
        enroll(self.call("CreateToken", name=name).token, edge)
        return edge

    def agent(self, name="cabinet", **settings):
        agent = self.clients.enter_context(running_agent(self.enrolled(name, **settings), seed=0))
        wait_until(lambda: any(device.name == name and device.online for device in self.listed("devices")))
        return agent

    def device(self, name="device"):
        """A bare stub with a device's certificate."""
        credentials = Credentials.load(self.enrolled(name).credentials_file)
        return DeviceServiceStub(self.clients.enter_context(open_channel(credentials)))

    def trainer(self, **options):
        return self.clients.enter_context(simulation.running_trainer(self.settings.home, **options))


def serves(agent, version):
    return lambda: agent.serving is not None and agent.serving.version == version


@pytest.fixture
def make_site(short_path):
    sites = []

    def make(**settings):
        sites.append(Site(short_path / str(len(sites)), **settings))
        return sites[-1]

    yield make
    for site in reversed(sites):
        site.close()


@pytest.fixture
def site(make_site, drawn, tiny):
    """With version 1 published."""
    made = make_site()
    made.operator.publish(drawn.bundle, tiny)
    return made
