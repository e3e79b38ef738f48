"""What a cabinet remembers, and how objects get their names."""

import io
import sqlite3

import cv2
import numpy as np
import pytest

from support.fleet import refused, serves, wait_until
from support.money import feed
from support.shelves import CHILLI, LIME, POP, UNSEEN, WAFO, shelf
from support.tills import RESTOCK, SALE, doubts, lines, show, till, visit
from vendsight.edge.api import serving_api
from vendsight.edge.catalogue import Entry
from vendsight.edge.client import Cabinet
from vendsight.protos.v1 import basket_pb2 as pb
from vendsight.protos.v1.device_pb2 import GetAnswersRequest, UploadVisitRequest
from vendsight.protos.v1.sample_pb2 import LABEL_KIND_PRODUCT, Label


def stock(agent):
    return {line.class_name: line.count for line in agent.visits.stock().lines}


def disagreements(basket):
    return {each.name: (each.declared, each.seen) for each in basket.disagreements}


@pytest.mark.parametrize("declared", [{"added": {UNSEEN: 1}}, {"stock": {UNSEEN: 1, WAFO: 1}}], ids=["added", "stock"])
def test_a_declared_name_outlasts_a_move_a_restart_and_another_version(recognising, drawn, tmp_path, declared):
    with till(tmp_path, recognising, shelf(None, WAFO)) as agent:
        basket = visit(agent, shelf(UNSEEN, WAFO), kind=RESTOCK, **declared)
        assert (lines(basket), doubts(basket)) == ({UNSEEN: (0, 1, 0)}, set())
        assert lines(visit(agent, shelf(None, WAFO, None, UNSEEN))) == {UNSEEN: (0, 0, 1)}
    for bundle in (drawn.bundle, recognising):
        with till(tmp_path, bundle, shelf(None, WAFO, None, UNSEEN)) as agent:
            assert stock(agent) == {UNSEEN: 1, WAFO: 1}
    with till(tmp_path, recognising, shelf(None, WAFO, None, UNSEEN)) as agent:
        basket = visit(agent, shelf(None, WAFO))
    assert basket.charge and lines(basket) == {UNSEEN: (1, 0, 0)}


@pytest.mark.parametrize(
    ("added", "expected", "charges"),
    [
        ({LIME: 1}, {LIME: (1, 0), CHILLI: (0, 1)}, False),
        ({"Crnch chilli": 1}, {"Crnch chilli": (1, 0), CHILLI: (0, 1)}, False),
        ({CHILLI: 2}, {CHILLI: (2, 1)}, True),
        ({}, {CHILLI: (0, 1)}, True),
    ],
    ids=["a look-alike", "mistyped", "too many", "too few"],
)
def test_a_mistaken_declaration_is_reported_and_never_charged_for(recognising, tmp_path, added, expected, charges):
    with till(tmp_path, recognising, shelf(None, WAFO)) as agent:
        basket = visit(agent, shelf(CHILLI, WAFO), kind=RESTOCK, added=added)
        assert disagreements(basket) == expected and "DECLARATION" in doubts(basket)
        basket = visit(agent, shelf(None, WAFO))
    assert (basket.charge, lines(basket)) == (charges, {CHILLI: (1, 0, 0)})


def test_a_controller_declares_by_sku_or_name_and_a_refused_close_loses_nothing(drawn, short_path):
    with till(short_path, drawn.bundle, shelf(POP)) as agent, serving_api(agent, address := str(short_path / "s")):
        agent.catalogue.by_class.update({CHILLI: Entry(name="Hot", sku="C-1"), POP: Entry(name="Popcorn")})
        with Cabinet(address) as cabinet:
            cabinet.open("r", "restock")
            show(agent, shelf(POP, CHILLI, CHILLI))
            with refused("INVALID_ARGUMENT", "count from 0"):
                cabinet.close("r", stock={"C-1": -2})
            basket = cabinet.close("r", stock={"C-1": 1, "Hot": 1, "Popcorn": 1})
            assert not basket.marks and cabinet.close("r", stock={}) == basket
            cabinet.open("s")
            with refused("INVALID_ARGUMENT", "only a restock"):
                cabinet.close("s", added={})
            assert cabinet.close("s").charge


def test_a_doubtful_arrival_is_asked_about_and_sells_once_a_person_has_answered(make_site, recognising, tiny):
    site = make_site()
    site.operator.publish(recognising, tiny)
    agent = site.agent(answer_seconds=0.1)
    wait_until(serves(agent, 1))
    show(agent, shelf(None, WAFO))
    assert visit(agent, shelf(UNSEEN, WAFO), kind=RESTOCK).marks
    assert agent.flush()
    (question,) = (item for item in site.listed("samples") if item.sample.on_shelf)
    assert site.call("GetReviewQueue", limit=1).groups[0].samples[0].number == question.number
    assert question.number in [item.sample for item in site.listed("visits")[0].evidence]

    for name, known in ((LIME, {LIME: 1}), (None, {}), (UNSEEN, {UNSEEN: 1})):  # a slip, undone and put right
        site.operator.label({question.number: Label(kind=LABEL_KIND_PRODUCT, name=name) if name else Label()})
        wait_until(lambda known=known: stock(agent) == {WAFO: 1} | known)
    assert not site.device("other").GetAnswers(GetAnswersRequest(sample_ids=[question.sample.id])).labels
    basket = visit(agent, shelf(None, WAFO))
    assert basket.charge and lines(basket) == {UNSEEN: (1, 0, 0)}


def test_a_change_with_no_visit_open_is_recorded_and_never_billed(site):
    agent = site.agent()
    wait_until(serves(agent, 1))
    for image in (shelf(CHILLI, WAFO), shelf(CHILLI, WAFO) // 2, shelf(None, WAFO)):
        show(agent, image)
    assert not visit(agent, shelf(None, WAFO)).lines and agent.flush()
    unattended, sale = site.listed("visits")
    assert unattended.basket.kind == pb.VISIT_KIND_UNATTENDED and lines(unattended.basket) == {CHILLI: (1, 0, 0)}
    assert not unattended.basket.charge and not unattended.needs_review
    assert [entry.visit.number for entry in feed(site)] == [sale.number]


def test_what_left_while_the_agent_was_down_is_not_charged_to_the_next_customer(drawn, tmp_path):
    with till(tmp_path, drawn.bundle, shelf(CHILLI, WAFO, POP)) as agent:
        visit(agent, shelf(CHILLI, WAFO, POP))
    with till(tmp_path, drawn.bundle, shelf(None, WAFO, POP)) as agent:
        assert lines(visit(agent, shelf(None, WAFO))) == {POP: (1, 0, 0)}
        assert agent.status().unsent_visits == 3


def test_a_product_under_another_is_remembered(drawn, tmp_path):
    with till(tmp_path, drawn.bundle, shelf(WAFO, CHILLI, POP)) as agent:
        visit(agent, shelf(CHILLI, None, POP))
        assert "HIDDEN_PRODUCT" in doubts(visit(agent, shelf(None, None, POP)))


def test_a_damaged_memory_marks_the_open_visit_and_selling_goes_on(drawn, tmp_path):
    with till(tmp_path, drawn.bundle, shelf(CHILLI, WAFO)) as agent:
        agent.visits.open("a", SALE)
    with sqlite3.connect(tmp_path / "visits.db") as db:
        (saved,) = db.execute("SELECT value FROM attachments").fetchone()
        db.execute("UPDATE attachments SET value = ?", (saved[:5000] + bytes(8) + saved[5008:],))
    with till(tmp_path, drawn.bundle, shelf(None, WAFO)) as agent:
        assert doubts(agent.visits.close("a")) == {"CAMERA_MISSING"}
        assert visit(agent, shelf()).charge


def test_a_visit_left_open_in_agent_format_1_is_closed_for_review_with_its_picture(drawn, tmp_path):
    np.savez(view := io.BytesIO(), image=cv2.resize(shelf(CHILLI, WAFO), (192, 125)), xyxy=np.zeros((0, 4)))
    with sqlite3.connect(tmp_path / "visits.db") as db:
        db.executescript("""
            CREATE TABLE visits (
                position INTEGER PRIMARY KEY, visit_id TEXT NOT NULL UNIQUE, state TEXT NOT NULL,
                message BLOB NOT NULL, tried REAL
            );
            CREATE TABLE views (camera TEXT PRIMARY KEY, view BLOB NOT NULL);
            PRAGMA user_version = 1;
        """)
        for name, state in (("unsent", "closed"), ("a", "open")):
            basket = pb.Basket(visit_id=name, kind=SALE, closed_at={"seconds": 1} if state == "closed" else None)
            message = UploadVisitRequest(id=name, basket=basket).SerializeToString()
            db.execute("INSERT INTO visits VALUES (NULL, ?, ?, ?, 0)", (name, state, message))
        db.execute("INSERT INTO views VALUES ('shelf 0', ?)", (view.getvalue(),))
    with till(tmp_path, drawn.bundle, shelf(None, WAFO)) as agent:
        basket = agent.visits.close("a")
        assert "CAMERA_MOVED" in doubts(basket) and basket.places[0].before_id and agent.status().unsent_visits == 2
        assert visit(agent, shelf()).charge
