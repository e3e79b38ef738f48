"""Whatever a cabinet or a server forgets is sent again, or else counted by an alert."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from support.fleet import refused, serves, wait_until
from support.money import Books, alerts, billed, due, feed, sell
from support.shelves import CHILLI, sample
from vendsight.edge.agent import running_agent
from vendsight.edge.fleet.enroll import enroll
from vendsight.edge.storage.vault import FILES
from vendsight.server.backup import back_up, restore
from vendsight.server.config import ServerSettings
from vendsight.server.store.facts import read_epoch
from vendsight.server.store.history import last_position


@pytest.fixture
def edge(site):
    """A cabinet that has sold once, with the server's knowledge."""
    settings = site.enrolled(backend="cpu", heartbeat_seconds=0.3, daily_bytes=0)
    with running_agent(settings) as agent:
        assert sell(agent, "first").charge and agent.flush(60)
    return settings


def sell_offline(site, edge, *orders):
    site.stop()
    with running_agent(edge) as agent:
        for order in orders:
            assert sell(agent, order).charge
    site.start()


def restore_into(site, backup, home, database=None):
    site.stop()
    site.settings = ServerSettings(**dict(site.settings) | {"home": home, "database": database})
    restore(site.settings, backup)
    site.start()


def orders(site):
    return [visit.basket.visit_id for visit in site.listed("visits") if visit.basket.charge]


@pytest.mark.parametrize("target", ["embedded", "postgres"])
def test_sales_after_a_backup_come_back_and_are_billed_once_however_often_it_is_restored(
    site, edge, short_path, request, target
):
    books, backup = Books(short_path / "books.db"), short_path / "backup"
    back_up(site.settings, backup)
    with running_agent(edge) as agent:
        sell(agent, "second")
        assert agent.flush(60)
        numbers, charged = {v.id: v.number for v in site.listed("visits")}, [due(entry) for entry in feed(site)]
        billed(site, books)
        for order in ("third", "fourth"):
            database = request.getfixturevalue("postgres") if (target, order) == ("postgres", "third") else None
            restore_into(site, backup, short_path / order, database)
            sell(agent, order)
            wait_until(lambda order=order: {"second", "third", order} <= set(orders(site)))
            assert agent.flush(60)
            charged += [due(entry) for entry in feed(site, books.position)]
            totals = billed(site, books)
    assert totals == dict.fromkeys(["first", "second", "third", "fourth"], 1)
    assert [each for each in charged if each] == [{CHILLI: 1}] * 4
    assert numbers.items() <= {visit.id: visit.number for visit in site.listed("visits")}.items()
    assert "restore" in alerts(site) and "lost_visits" not in alerts(site)


def test_numbers_go_on_rising_when_a_backup_is_of_a_restored_server(site, short_path):
    back_up(site.settings, short_path / "old")
    restore_into(site, short_path / "old", short_path / "restored")
    back_up(site.settings, short_path / "new")
    numbers = []
    for turn, backup in enumerate(["new", "new", "old"]):
        restore_into(site, short_path / backup, short_path / str(turn))
        with site.home.database.read() as connection:
            numbers.append([last_position(connection), read_epoch(connection)])
    assert (np.diff(numbers, axis=0) > 0).all()


def test_a_deleted_ledger_loses_no_sale_and_is_reported(site, edge):
    sell_offline(site, edge, "second")
    (edge.home / "visits.db").unlink()
    with running_agent(edge) as agent:
        wait_until(lambda: orders(site) == ["first", "second"] and "damage" in alerts(site))
        assert agent.visits.open("first", 1).closed and agent.visits.close("first").lines[0].taken == 1


def test_a_sale_that_both_files_have_lost_is_counted_and_blocks_no_other(site, edge):
    sell_offline(site, edge, "second", "third")
    for name in FILES:
        with closing(sqlite3.connect(edge.home / name)) as db, db:
            db.execute("UPDATE records SET value = zeroblob(9) WHERE instr(value, CAST('second' AS BLOB))")
    with running_agent(edge):
        wait_until(lambda: orders(site) == ["first", "third"] and "lost_visits" in alerts(site))
    alert = alerts(site)["lost_visits"]
    assert alert.count == 1
    site.call("DismissAlert", number=alert.number)
    assert "lost_visits" not in alerts(site)


def test_the_loss_of_both_files_is_reported(site, edge):
    for name in FILES:
        (edge.home / name).unlink()
    with running_agent(edge) as agent:
        assert sell(agent, "second").charge
        wait_until(lambda: orders(site) == ["first", "second"] and "ledger" in alerts(site))


def test_samples_of_a_ruined_spool_are_counted(site, edge):
    with running_agent(edge) as agent:
        agent.spool.add([sample() for _ in range(3)], 10**6)
    (edge.home / "spool.db").write_bytes(bytes(9000))
    with running_agent(edge):
        wait_until(lambda: "lost_samples" in alerts(site))
    assert alerts(site)["lost_samples"].count == 3


def test_a_copied_disk_is_noticed_and_enrolling_it_anew_bills_nothing_twice(site, edge, short_path):
    copy = edge.model_copy(update={"home": shutil.copytree(edge.home, short_path / "copy")})
    for settings, order in ((edge, "second"), (copy, "third")):
        with running_agent(settings) as agent:
            sell(agent, order)
            assert agent.flush(60)
    wait_until(lambda: "copied" in alerts(site))
    enroll(site.call("CreateToken", name="copy").token, copy)
    with running_agent(copy) as agent:
        sell(agent, "fourth")
        assert agent.flush(60)
    assert orders(site) == ["first", "second", "third", "fourth"] and "lost_visits" not in alerts(site)


def test_of_two_copies_that_both_renew_only_one_is_admitted(site, short_path):
    from vendsight.edge.fleet.link import Link

    first = Link(path := site.enrolled().credentials_file)
    second = Link(shutil.copy(path, short_path / "copy.json"))
    first.renew()
    second.renew()
    assert not first.answers([])
    with refused("PERMISSION_DENIED", "copied"):
        second.answers([])
    assert "copied" in alerts(site)


def test_two_boxes_that_speak_as_one_device_are_noticed_before_either_sells(site, edge, short_path, monkeypatch):
    monkeypatch.setattr("vendsight.server.store.heartbeats.RIVALRY_SECONDS", 0.5)
    copy = edge.model_copy(update={"home": shutil.copytree(edge.home, short_path / "copy")})
    with running_agent(edge), running_agent(copy):
        wait_until(lambda: "copied" in alerts(site))
    assert alerts(site)["copied"].subject == "cabinet"


def test_visits_that_stay_unsent_raise_an_alert(site):
    from vendsight.protos.v1.device_pb2 import DeviceStatus
    from vendsight.server.store.heartbeats import Heartbeats

    site.enrolled()
    site.home.settings.offline_minutes = 1e-9
    Heartbeats(site.home.database, site.listed("devices")[0].id).record(DeviceStatus(unsent_visits=4))
    assert alerts(site)["unsent"].count == 4


def test_a_stopped_agent_is_offline_at_once(site):
    edge = site.enrolled(backend="cpu", heartbeat_seconds=0.05)
    for _ in range(9):
        with running_agent(edge):
            wait_until(lambda: site.listed("devices")[0].online)
        wait_until(lambda: not site.listed("devices")[0].online, seconds=20)
    assert not site.listed("devices")[0].online


def test_a_camera_that_is_still_opening_raises_no_alert(site):
    agent = site.agent(source="fed by nobody")
    wait_until(serves(agent, 1))
    wait_until(lambda: site.listed("devices")[0].status.version)
    assert site.listed("devices")[0].status.cameras[0].fault and not alerts(site)
    agent.cameras[0]._starting_until = 0
    wait_until(lambda: "camera" in alerts(site))
