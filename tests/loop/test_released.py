"""What the first release stored, written here by that release's own code, opens whole."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from faulting.shop import persist

from support.commands import in_background
from support.fleet import Site, free_port, serves, wait_until
from support.money import alerts, due, feed
from support.paths import ROOT
from support.shelves import CHILLI, POP, WAFO, drop, photograph, shelf
from vendsight.cli.operator import connected
from vendsight.core import Detector
from vendsight.edge.agent import running_agent
from vendsight.edge.client import Cabinet
from vendsight.edge.config import EdgeSettings
from vendsight.server.backup import restore
from vendsight.server.config import ServerSettings

RELEASE = "acf0510"
ROLES = "protos", "core", "edge", "server", "trainer", "cli"
EXPORT = "import sys, pathlib, variants; variants.shifted(*map(pathlib.Path, sys.argv[1:]), 0)"


@pytest.fixture
def released(short_path):
    """The environment in which Python runs the release's code."""
    archive = subprocess.run(["git", "archive", RELEASE, *ROLES, "benchmarks"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs the commit {RELEASE} in the checkout's history")
    (code := short_path / "code").mkdir()
    subprocess.run(["tar", "-x", "-C", code], input=archive.stdout, check=True)
    paths = os.pathsep.join(str(code / name) for name in (*ROLES, "benchmarks"))
    return os.environ | {"PYTHONPATH": paths, "VENDSIGHT_EDGE_BACKEND": "cpu"}


@contextmanager
def old_agent(edge, frames, environment, cabinet):
    with in_background("edge", "run", "--source", frames, "--home", edge.home, env=environment):
        wait_until(lambda: cabinet.health().ready)
        yield


def test_a_fleet_of_the_first_release_is_upgraded_server_first_and_loses_nothing(released, drawn, tiny, short_path):
    def old(*arguments):
        command = [sys.executable, "-m", "vendsight.cli", *map(str, arguments)]
        return subprocess.run(command, env=released, check=True, capture_output=True, text=True).stdout

    def take(cabinet, order):
        cabinet.open(order)
        left.pop()
        drop(frames, shelf(*left))
        assert cabinet.close(order).charge

    bundle, frames, backup = (short_path / name for name in ("bundle", "frames", "backup"))
    subprocess.run([sys.executable, "-c", EXPORT, drawn.bundle, bundle], env=released, check=True)
    assert "certainty" not in json.loads((bundle / "manifest.json").read_text())
    assert len(Detector.load(bundle)(shelf(CHILLI, WAFO)).xyxy) == 2
    home, edge, listen = short_path / "server", EdgeSettings(home=short_path / "edge"), f"127.0.0.1:{free_port()}"
    left = [CHILLI, WAFO, POP, CHILLI, WAFO, POP]
    frames.mkdir()
    drop(frames, shelf(*left))
    old_server = in_background("server", "--home", home, "--listen", listen, "--console", "off", env=released)
    with Cabinet(edge.api_address, 120) as cabinet:
        with old_server:
            wait_until((home / "trainer.json").exists)
            with connected(home) as operator:
                persist(operator.publish, bundle, tiny)
                old("edge", "enroll", operator.call("CreateToken", name="cabinet").token, "--home", edge.home)
                with old_agent(edge, frames, released, cabinet):
                    take(cabinet, "sent")
                    wait_until(lambda: not cabinet.health().status.unsent_visits)
                operator.call("CorrectVisit", number=1, lines=[{"name": POP, "taken": 2}])
            old("backup", backup, "--home", home)
        site = Site(short_path, listen=listen)
        try:
            with old_agent(edge, frames, released, cabinet):
                take(cabinet, "to the new server")
                wait_until(lambda: len(feed(site)) == 3)
                site.stop()
                take(cabinet, "unsent")
                cabinet.open("open")
            site.start()
            with running_agent(edge) as agent:
                assert serves(agent, 1)() and agent.visits.close("sent").lines[0].taken == 1
                agent.process(photograph(shelf(*left)))
                assert not agent.visits.close("open").charge
                assert agent.flush(60)
            entries = feed(site)
            assert [due(entry) for entry in entries] == [{POP: 1}, {POP: 1}, {WAFO: 1}, {CHILLI: 1}]
            assert not {"lost_visits", "lost_samples", "damage", "ledger", "copied"} & alerts(site).keys()
            site.stop()
            shutil.rmtree(home)
            restore(ServerSettings(home=home), backup)
            site.start()
            assert feed(site)[:2] == entries[:2] and len(site.call("GetVisit", number=1).revisions) == 2
        finally:
            site.close()
