"""A full disk, a long absence and a restarted box."""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack, suppress

import pytest

from support.fleet import refused, serves, wait_until
from support.money import alerts, sell
from support.shelves import CHILLI, POP, WAFO, shelf
from support.tills import SALE, doubts, lines, show, till
from vendsight.edge.agent import running_agent
from vendsight.edge.api import serving_api
from vendsight.edge.client import Cabinet
from vendsight.edge.config import EdgeSettings


@pytest.fixture
def small_disk(short_path):
    """Mounts a real file system of 48 MB at a folder."""
    with ExitStack() as stack:

        def mount(folder):
            folder.mkdir(parents=True)
            if subprocess.run(
                ["mount", "-t", "tmpfs", "-o", "size=48m", "none", folder], capture_output=True
            ).returncode:
                pytest.skip("needs the right to mount a small file system")
            stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
            return folder

        yield mount


def fill(folder, leave=0):
    with (folder / "filler").open("ab", buffering=0) as file, suppress(OSError):
        while shutil.disk_usage(folder).free > leave:
            file.write(bytes(4096))


def test_on_a_full_disk_sales_go_on_while_they_can_and_health_says_when_they_cannot(drawn, short_path, small_disk):
    home, socket = small_disk(short_path / "disk"), str(short_path / "agent.sock")
    settings = EdgeSettings(home=home, bundle=drawn.bundle, visits={"keep_frames_days": 0})
    with running_agent(settings) as agent, serving_api(agent, socket), Cabinet(socket) as cabinet:
        show(agent, shelf(None, WAFO))
        fill(home)
        assert sell(agent, "from the reserve").charge
        assert cabinet.health().ready and "MB are free" in cabinet.health().status.disk
        show(agent, shelf(CHILLI, WAFO, POP))
        cabinet.open("a")
        show(agent, shelf(None, WAFO, POP))
        fill(home)
        assert not cabinet.health().ready
        with refused("UNAVAILABLE", "disk failed"):
            cabinet.close("a")
        show(agent, shelf(None, WAFO))
        (home / "filler").unlink()
        assert doubts(cabinet.close("a")) == {"INTERRUPTED"}
        assert cabinet.health().ready and not cabinet.health().status.disk
    fill(home)
    with running_agent(settings) as agent:
        assert sell(agent, "after a start on a full disk").charge


def test_old_frames_make_way_for_a_sale(drawn, short_path, small_disk):
    with till(home := small_disk(short_path / "disk"), drawn.bundle, shelf(None, WAFO)) as agent:
        (old := home / "visits" / "old").mkdir(parents=True)
        (old / "top-before.jpg").write_bytes(bytes(3 << 20))
        os.utime(old, (time.time() - 99, time.time() - 99))
        (home / "reserve").unlink()
        fill(home)
        assert sell(agent, "a").charge and not old.exists()


def test_a_release_that_does_not_fit_stops_no_sale_and_leaves_nothing_behind(site, tiny, variants, small_disk):
    home = small_disk(site.folder / "cabinet")
    wait_until(serves(agent := site.agent(backend="cpu"), 1))
    fill(home, leave=9 << 20)
    site.operator.publish(variants["twin"], tiny, now=True)
    wait_until(lambda: "release" in alerts(site))
    assert "kept for sales" in alerts(site)["release"].text and sell(agent, "a").charge
    site.call("RollBack")
    wait_until(lambda: len(list(home.glob("bundles/*"))) == 1)
    assert not list(home.rglob("*.patch"))


@pytest.mark.parametrize("absence", ["past the limit", "of minutes", "with a reboot"])
def test_a_visit_that_was_open_through_a_long_absence_is_not_certain(drawn, tmp_path, monkeypatch, absence):
    with till(tmp_path, drawn.bundle, shelf(CHILLI, WAFO, POP)) as agent:
        agent.visits.open("a", SALE)
    visits, true_clock = {"abandon_minutes": 1 if absence == "past the limit" else 120}, time.clock_gettime
    if absence == "with a reboot":
        monkeypatch.setattr("vendsight.edge.visits.door_timer.boot_id", lambda: "another")
    else:
        away = 100 if absence == "past the limit" else 600
        monkeypatch.setattr(time, "clock_gettime", lambda clock: true_clock(clock) + away)
    cameras = [{"name": "shelf 0", "source": "shown"}]
    with running_agent(EdgeSettings(home=tmp_path, bundle=drawn.bundle, cameras=cameras, visits=visits)) as agent:
        show(agent, shelf(None, WAFO))
        basket = agent.visits.close("a")
    assert "INTERRUPTED" in doubts(basket) and lines(basket).keys() == {CHILLI, POP}
