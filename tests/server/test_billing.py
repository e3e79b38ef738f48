"""What billing is told, on every kind of storage."""

import json
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import update

from support.commands import as_json, in_background, vendsight
from support.fleet import refused
from support.money import alerts, due, feed, sale
from support.paths import ROOT
from support.shelves import CHILLI, LIME, WAFO
from vendsight.core.errors import StateError
from vendsight.core.ranges import without
from vendsight.protos.v1.basket_pb2 import Basket
from vendsight.protos.v1.operator_pb2 import CorrectVisitRequest
from vendsight.server.retention import apply_retention
from vendsight.server.store import schema
from vendsight.server.store.basket_rules import due_between


@pytest.fixture
def stored(make_site, engines, drawn, tiny):
    made = make_site(**engines)
    made.operator.publish(drawn.bundle, tiny)
    return made


def settle(site, number, revision, **taken):
    lines = [{"name": name, "taken": count} for name, count in taken.items()]
    return site.call("CorrectVisit", number=number, revision=revision, lines=lines).visit


def test_confirming_a_paid_sale_tells_billing_nothing(site):
    site.device().UploadVisit(sale("a"))
    assert site.call("CorrectVisit", number=1, confirm=True).visit.revision == 0
    assert settle(site, 1, 0, **{CHILLI: 1}).revision == 0
    assert [due(entry) for entry in feed(site)] == [{CHILLI: 1}]


def test_a_double_click_settles_once_and_a_stale_page_not_at_all(stored):
    stored.device().UploadVisit(sale("a", marked=True))
    with ThreadPoolExecutor(4) as pool:
        assert {visit.revision for visit in pool.map(lambda _: settle(stored, 1, 0, **{LIME: 2}), range(4))} == {1}
    with refused("FAILED_PRECONDITION", "at revision 1, settled by operator:local"):
        settle(stored, 1, 0, **{WAFO: 1})
    with pytest.raises(StateError, match="at revision 1"):
        stored.home.visits.correct(CorrectVisitRequest(number=1, confirm=True), "a colleague")
    assert [due(entry) for entry in feed(stored)] == [{LIME: 2}]


def test_each_entry_says_what_is_due_and_every_revision_is_kept(stored):
    stored.device().UploadVisit(sale("a"))
    settle(stored, 1, 0, **{CHILLI: 3, LIME: 1})
    settle(stored, 1, 1, **{LIME: 1})
    assert [due(entry) for entry in feed(stored)] == [{CHILLI: 1}, {CHILLI: 2, LIME: 1}, {CHILLI: -3}]
    shown = as_json("visits", "show", 1, "--home", stored.settings.home)["revisions"]
    assert [sum(line["taken"] for line in each["lines"]) for each in shown] == [1, 4, 1]


@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.integers(0, 3)), min_size=1))
def test_what_is_due_adds_up_to_the_last_revision(revisions):
    paid, earlier = Counter(), Basket()
    for taken in revisions:
        basket = Basket(charge=True, lines=[{"class_name": name, "taken": count} for name, count in taken.items()])
        paid.update({each.class_name: each.charge - each.refund for each in due_between(earlier, basket)})
        earlier = basket
    assert paid == Counter(revisions[-1])


@given(st.sets(st.integers(0, 12)), st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40))))
def test_ranges_subtract_as_sets_do(starts, removed):
    def numbers(ranges):
        return {number for first, last in ranges for number in range(first, last + 1)}

    ranges = [(3 * start, 3 * start + start % 3) for start in sorted(starts)]
    assert numbers(without(ranges, removed)) == numbers(ranges) - numbers(removed)


def test_a_product_with_no_count_does_not_make_a_sale_free(site):
    site.device().UploadVisit(sale("a", marked=True))
    with refused("INVALID_ARGUMENT", "has no count"):
        settle(site, 1, 0, **{CHILLI: 0})
    assert not feed(site)


def test_a_position_that_was_never_given_is_refused(site):
    site.device().UploadVisit(sale("a"))
    with refused("FAILED_PRECONDITION", "never gave the position 2"):
        feed(site, after=2)


def test_retention_keeps_a_fresh_settlement_of_an_old_visit_and_says_what_it_took(stored):
    device = stored.device()
    for name in "abc":
        device.UploadVisit(sale(name))
    with stored.home.database.write() as connection:
        connection.execute(update(schema.visits).values(received_at=1))
        connection.execute(update(schema.feed).values(at=1))
    settle(stored, 1, 0, **{CHILLI: 2})
    apply_retention(stored.home)
    assert [due(entry) for entry in feed(stored, after=3)] == [{CHILLI: 1}]
    assert [visit.number for visit in stored.listed("visits")] == [1]
    with refused("FAILED_PRECONDITION", "deleted the entries from 2 to 3"):
        feed(stored, after=1)


def test_a_server_whose_clock_leaps_ahead_deletes_nothing(site, monkeypatch):
    site.device().UploadVisit(sale("a"))
    ahead = time.time() + 10 * 365 * 86400
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: ahead)
        apply_retention(site.home)
    assert len(feed(site)) == 1


def test_followers_outlast_a_restart_of_the_server(site, tmp_path):
    device, home = site.device(), site.settings.home
    example = [sys.executable, ROOT / "examples" / "billing.py", home / "operator.json", tmp_path / "books.db"]
    with (
        in_background("visits", "feed", "--follow", "--home", home, stdout=subprocess.PIPE) as command,
        subprocess.Popen(example, stdout=subprocess.PIPE, text=True) as billing,
    ):
        try:
            for name in "ab":
                device.UploadVisit(sale(name), wait_for_ready=True)
                assert json.loads(command.stdout.readline())["visit"]["id"] == name
                assert billing.stdout.readline() == f"Charge 1 x {CHILLI} for {name}\n"
                site.stop()
                site.start()
        finally:
            billing.kill()


def test_a_product_that_is_sold_with_no_sku_is_named_until_it_has_one(site):
    site.device().UploadVisit(sale("a"))
    assert CHILLI in alerts(site)["sku"].text
    assert "has no SKU" in vendsight("visits", "feed", "--home", site.settings.home).stderr
    site.call("UpdateProduct", product=CHILLI, sku="C-1")
    assert "sku" not in alerts(site)


def test_a_sale_with_an_impossible_date_is_flagged(site):
    device, now = site.device(), time.time()
    hours_slow = sale("slow", at=now - 7200)
    hours_slow.age_seconds = 3
    for upload in (sale("1970", at=30), sale("ahead", at=now + 9e7), hours_slow, sale("offline", at=now - 9e5)):
        device.UploadVisit(upload)
    assert [entry.visit.clock_is_wrong for entry in feed(site)] == [True, True, True, False]
