import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.shelves import CHILLI, LIME, POP, WAFO, noisy, shelf
from vendsight.edge.baskets.basket import compare
from vendsight.edge.baskets.view import View, look
from vendsight.edge.fleet.catalogue import Catalogue, Entry
from vendsight.protos.v1 import basket_pb2 as pb

SALE, RESTOCK = pb.VISIT_KIND_SALE, pb.VISIT_KIND_RESTOCK
NO_CATALOGUE = Catalogue()


def covered(image, colour=(160, 40, 160)):
    return cv2.circle(image, (110, 110), 85, colour, cv2.FILLED)


@pytest.fixture(scope="module")
def visit(detector):
    def visit(before, after, kind=SALE, catalogue=NO_CATALOGUE):
        sides = [
            {str(n): look(detector, [noisy(image) for _ in range(3)]) for n, image in enumerate(side)}
            for side in (before, after)
        ]
        result = compare(*sides, kind, catalogue)
        lines = {line.class_name: (line.taken, line.added, line.moved) for line in result.lines}
        return lines, {pb.Doubt.Name(mark.doubt).removeprefix("DOUBT_") for mark in result.marks}

    return visit


@pytest.mark.parametrize(
    ("before", "after", "kind", "lines", "marks"),
    [
        ([[CHILLI, WAFO]], [[CHILLI, WAFO]], SALE, {}, set()),
        ([[CHILLI, CHILLI, WAFO]], [[None, None, WAFO]], SALE, {CHILLI: (2, 0, 0)}, set()),
        ([[CHILLI, WAFO]], [[None, WAFO, CHILLI]], SALE, {CHILLI: (0, 0, 1)}, set()),
        ([[CHILLI, WAFO], [POP]], [[None, WAFO], [POP, CHILLI]], SALE, {CHILLI: (0, 0, 1)}, set()),
        ([[WAFO]], [[WAFO, POP]], RESTOCK, {POP: (0, 1, 0)}, set()),
        ([[WAFO]], [[WAFO, POP]], SALE, {POP: (0, 1, 0)}, {"ADDED_IN_SALE"}),
        ([[CHILLI]], [[LIME]], SALE, {CHILLI: (1, 0, 0), LIME: (0, 1, 0)}, {"ADDED_IN_SALE", "HIDDEN_PRODUCT"}),
        ([[WAFO, CHILLI]], [[CHILLI]], SALE, {WAFO: (1, 0, 0), CHILLI: (0, 0, 1)}, {"HIDDEN_PRODUCT"}),
    ],
    ids=["nothing", "taken", "moved", "moved to another shelf", "restocked", "added in a sale", "swapped", "stacked"],
)
def test_baskets(visit, before, after, kind, lines, marks):
    assert visit([shelf(*names) for names in before], [shelf(*names) for names in after], kind) == (lines, marks)


@pytest.mark.parametrize("colour", [(160, 40, 160), (20, 20, 20), (250, 250, 250)])
def test_an_unknown_object_laid_over_a_product_is_never_a_sale(visit, colour):
    marks = visit([shelf(CHILLI, WAFO)], [covered(shelf(CHILLI, WAFO), colour)])[1]
    assert marks & {"UNKNOWN_OBJECT", "UNCERTAIN_PRODUCT", "LOOK_ALIKE"}


def test_an_unknown_object_that_leaves_is_reported(visit):
    assert "UNKNOWN_OBJECT" in visit([covered(shelf(None, WAFO))], [shelf(None, WAFO)])[1]


@pytest.mark.parametrize(
    "catalogue", [Catalogue(assortment=[WAFO]), Catalogue(by_class={CHILLI: Entry(name="Old", retired=True)})]
)
def test_a_product_that_the_cabinet_does_not_sell_is_not_charged(visit, catalogue):
    assert visit([shelf(CHILLI, WAFO)], [shelf(None, WAFO)], SALE, catalogue)[1] == {"OUTSIDE_ASSORTMENT"}


@settings(max_examples=15)
@given(*[st.lists(st.sampled_from([None, CHILLI, LIME, WAFO, POP]), min_size=6, max_size=6)] * 2)
def test_a_basket_is_right_or_marked(visit, before, after):
    lines, marks = visit([shelf(*before)], [shelf(*after)], RESTOCK)
    net = {name: after.count(name) - before.count(name) for name in (CHILLI, LIME, WAFO, POP)}
    assert marks or {name: added - taken for name, (taken, added, _) in lines.items() if added != taken} == {
        name: change for name, change in net.items() if change
    }


def test_a_doubt_matters_only_where_something_changed():
    def view(image, names, sure):
        xyxy = np.array([[60, 45, 160, 175]] * len(names), np.float32).reshape(-1, 4)
        return View.from_bytes(
            View(
                image,
                xyxy,
                np.array(names, str),
                np.full(len(names), 0.4),
                np.array(sure, bool),
                np.zeros(len(names), bool),
            ).to_bytes()
        )

    before = {"": view(shelf(CHILLI), [CHILLI], [False])}
    assert not compare(before, {"": view(shelf(CHILLI), [LIME], [False])}, SALE, NO_CATALOGUE).marks
    gone = compare(before, {"": view(shelf(), [], [])}, SALE, NO_CATALOGUE)
    assert [mark.doubt for mark in gone.marks] == [pb.DOUBT_UNCERTAIN_PRODUCT] and not gone.lines
