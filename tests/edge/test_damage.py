"""The cabinet's files under flipped bits, zeroed pages, truncation and deletion."""

import random
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager

import pytest

from support.fleet import serves, wait_until
from support.money import sale, sell
from support.shelves import CHILLI, WAFO, sample, shelf
from support.tills import SALE, doubts, show, till
from vendsight.core.errors import StateError
from vendsight.edge.agent import running_agent
from vendsight.edge.fleet.identity import load_identity
from vendsight.edge.fleet.store import BundleStore
from vendsight.edge.sampling.spool import Spool
from vendsight.edge.storage.damage import damaged_lately
from vendsight.edge.storage.disk import Disk
from vendsight.edge.storage.vault import FILES, Vault
from vendsight.edge.visits.ledger import Ledger
from vendsight.protos.v1.device_pb2 import Receipt

TRIES = 150


def damage(path, rng):
    data = bytearray(path.read_bytes())
    # Most of a small database is empty, so aim at what is not.
    place = rng.choice([index for index in range(rng.randrange(7), len(data), 7) if data[index]])
    how = rng.choice(["flip"] * 6 + ["header", "zero", "cut", "delete"])
    if how in ("flip", "header"):
        data[place if how == "flip" else rng.randrange(100)] ^= 1 << rng.randrange(8)
    elif how == "zero":
        data[place & -4096 : (place & -4096) + 4096] = bytes(4096)
    path.write_bytes(data[:place] if how == "cut" else data)
    if how == "delete":
        path.unlink()


def copies(home):
    for seed in range(TRIES):
        yield random.Random(seed), shutil.copytree(home, copy := home.with_name("copy"), ignore=lambda *_: ["reserve"])
        shutil.rmtree(copy)


@contextmanager
def vault_in(home):
    home.mkdir(exist_ok=True)
    with closing(Vault(home, Disk(home))) as vault:
        yield vault


def drain(ledger):
    while visit := ledger.next_to_send():
        yield visit.basket
        ledger.acknowledge(visit.serial, Receipt(number=visit.serial))


def test_no_damage_to_one_file_alters_or_loses_a_basket(tmp_path):
    *earlier, later = [sale(f"order-{number}", marked=number % 9 == 0) for number in range(40)]
    with vault_in(tmp_path / "home") as vault:
        ledger = Ledger(vault)
        for visit in earlier:
            ledger.record(visit, {})
        for serial in range(1, 37):
            ledger.acknowledge(serial, Receipt(number=serial))
    for rng, home in copies(tmp_path / "home"):
        damage(home / rng.choice(FILES), rng)
        with vault_in(home) as vault:
            (ledger := Ledger(vault)).record(later, {})
            assert list(drain(ledger)) == [visit.basket for visit in (*earlier[36:], later)]
        (home / rng.choice(FILES)).unlink()  # each has been made whole
        with vault_in(home) as vault:
            ledger = Ledger(vault)
            assert all(ledger.find(visit.id).basket == visit.basket for visit in (*earlier, later))


def test_no_damage_to_the_spool_stops_it_or_alters_a_sample_or_goes_uncounted(tmp_path):
    *earlier, later = [sample() for _ in range(30)]
    with vault_in(home := tmp_path / "home") as vault, closing(Spool(home / "spool.db", 10**6, vault)) as spool:
        spool.add(earlier, 10**6)
    delivered = 0
    for rng, home in copies(tmp_path / "home"):
        damage(home / "spool.db", rng)
        with vault_in(home) as vault, closing(Spool(home / "spool.db", 10**6, vault)) as spool:
            assert spool.sightings("top") == [] and spool.add([later], 2**60)
            batch = spool.take(2**60)
            spool.settle([item.id for item in batch], {})
            assert all(item in (*earlier, later) for item in batch) and not spool.take(2**60) and spool.gone() == 30
            delivered += len(batch)
    assert delivered > 0.5 * 30 * TRIES  # what can still be read is rescued


def test_files_that_are_deleted_under_a_running_agent_are_written_again(drawn, tmp_path):
    with till(tmp_path, drawn.bundle, shelf(None, WAFO)) as agent:
        basket = sell(agent, "a")
        for name in (*FILES, "spool.db"):
            (tmp_path / name).unlink()
        wait_until(lambda: agent.status().damaged_files == sorted([*FILES, "spool.db"]))
        assert sell(agent, "b").charge
    with till(tmp_path, drawn.bundle, shelf(None, WAFO)) as agent:
        assert agent.visits.close("a") == basket


def test_a_visit_whose_shelves_are_lost_goes_to_a_person(drawn, tmp_path):
    with till(tmp_path, drawn.bundle, shelf(CHILLI, WAFO)) as agent:
        agent.visits.open("a", SALE)
    (tmp_path / "visits.db").unlink()
    with till(tmp_path, drawn.bundle, shelf(None, WAFO)) as agent:
        assert not agent.visits.close("a").charge


def test_an_id_whose_record_is_wholly_lost_is_not_an_empty_certain_sale(drawn, tmp_path):
    with till(tmp_path, drawn.bundle, shelf(None, WAFO)) as agent:
        sell(agent, "a")
    for name in FILES:
        (tmp_path / name).unlink()
    with till(tmp_path, drawn.bundle, shelf(None, WAFO)) as agent:
        agent.visits.open("a", SALE)
        assert doubts(agent.visits.close("a")) == {"INTERRUPTED"}


def test_a_file_of_a_newer_format_is_refused_and_left_alone(tmp_path):
    with closing(sqlite3.connect(tmp_path / "visits.db")) as db:
        db.executescript("PRAGMA user_version = 3; PRAGMA application_id = 3;")
    with pytest.raises(StateError, match="newer Vendsight"), vault_in(tmp_path):
        pass
    assert not damaged_lately(tmp_path)


@pytest.fixture
def offline(site, drawn):
    """A cabinet that has been told that chilli is retired, and can no longer reach its server."""
    site.call("UpdateProduct", product=CHILLI, sku="C-1", retired=True)
    edge = site.enrolled(backend="cpu", bundle=drawn.bundle)
    with running_agent(edge) as agent:
        wait_until(serves(agent, 1))
    site.stop()
    return edge


def test_no_damage_to_the_state_or_the_credentials_changes_them(offline):
    shutil.rmtree(offline.home / "bundles")
    state, identity = BundleStore(offline.home).state, load_identity(offline.credentials_file)
    for rng, home in copies(offline.home):
        damage(home / "state.json", rng)
        assert BundleStore(home).state == state
        (home / "device.json").write_bytes(offline.credentials_file.read_bytes()[: rng.randrange(900)])
        assert load_identity(home / "device.json") == identity


@pytest.mark.parametrize("files", [["state.json"], ["state.json", "state.json.spare"]])
def test_a_truncated_state_neither_stops_sales_nor_sells_a_retired_product(offline, files):
    for name in files:
        (offline.home / name).write_bytes((offline.home / name).read_bytes()[:200])
    for order in "ab":
        with running_agent(offline) as agent:
            assert doubts(sell(agent, order)) == {"OUTSIDE_ASSORTMENT"}
            assert agent.serving.version == 2 - len(files) and agent.status().damaged_files == ["state.json"]


def test_a_start_with_the_clock_years_ahead_deletes_no_frame_but_running_time_does(drawn, tmp_path, monkeypatch):
    from vendsight.edge.config import VisitSettings
    from vendsight.edge.visits.archive import Archive

    def prune(**settings):
        with closing(Archive(tmp_path, VisitSettings(**settings), Disk(tmp_path))) as archive:
            time.sleep(0.05)
            archive.prune()
        return len(list(tmp_path.rglob("*.jpg")))

    with till(tmp_path, drawn.bundle, shelf(CHILLI, WAFO)) as agent:
        agent.visits.open("a", SALE)
        show(agent, shelf(None, WAFO))
        agent.visits.close("a")
    ahead = time.time() + 10 * 365 * 86400
    monkeypatch.setattr(time, "time", lambda: ahead)
    assert (prune(), prune(keep_frames_days=1e-7)) == (2, 0)


def test_a_visits_age_outlasts_a_restart_of_the_agent_but_not_of_the_box(tmp_path, monkeypatch):
    with vault_in(tmp_path) as vault:
        Ledger(vault).record(sale("a"), {})
    time.sleep(0.1)
    with vault_in(tmp_path) as vault:
        assert 0.1 <= Ledger(vault).next_to_send().age_seconds < 60
        monkeypatch.setattr("vendsight.edge.visits.ledger.boot_id", lambda: "another")
        assert not Ledger(vault).next_to_send().HasField("age_seconds")
