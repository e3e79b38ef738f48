import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from composed_sales import measure
from composing import ComposedShelf

from support.shelves import CHILLI, LIME, POP, UNSEEN, WAFO, shelf
from support.tills import RESTOCK, SALE, doubts, lines, till, visit
from vendsight.cli.demo.products import NAMES, pack
from vendsight.core import boxes
from vendsight.core.bundle import Certainty
from vendsight.core.images import decode_image, size_of
from vendsight.edge.catalogue import Entry
from vendsight.edge.shelf.departure import Departure
from vendsight.edge.shelf.names import Name
from vendsight.edge.shelf.observer import Observer
from vendsight.edge.shelf.step import step
from vendsight.edge.shelf.survey import Survey
from vendsight.edge.visits import visits
from vendsight.trainer.scenes.canvas import Piece, corners

FULL = shelf(CHILLI, WAFO, POP)


@pytest.fixture(params=["detector alone", "with a recogniser"])
def bundle(request, drawn):
    return drawn.bundle if request.param == "detector alone" else request.getfixturevalue("recognising")


@pytest.fixture
def sale(bundle, tmp_path):
    def sale(before, after, kind=SALE):
        with till(tmp_path, bundle, *before) as agent:
            return visit(agent, *after, kind=kind)

    return sale


@pytest.mark.parametrize(
    ("before", "after", "kind", "expected", "marks"),
    [
        ([[CHILLI, WAFO]], [[CHILLI, WAFO]], SALE, {}, set()),
        ([[CHILLI, CHILLI, WAFO]], [[None, None, WAFO]], SALE, {CHILLI: (2, 0, 0)}, set()),
        ([[CHILLI, WAFO], [POP]], [[], [POP]], SALE, {CHILLI: (1, 0, 0), WAFO: (1, 0, 0)}, set()),
        ([[CHILLI, WAFO]], [[None, WAFO, CHILLI]], SALE, {CHILLI: (0, 0, 1)}, set()),
        ([[CHILLI, WAFO], [POP]], [[None, WAFO], [POP, CHILLI]], SALE, {CHILLI: (0, 0, 1)}, set()),
        ([[WAFO]], [[WAFO, POP]], RESTOCK, {POP: (0, 1, 0)}, set()),
        ([[WAFO]], [[WAFO, POP]], SALE, {POP: (0, 1, 0)}, {"ADDED_IN_SALE"}),
        ([[WAFO, CHILLI]], [[CHILLI]], SALE, {CHILLI: (0, 0, 1)}, {"HIDDEN_PRODUCT"}),
    ],
    ids=["nothing", "taken", "emptied", "moved", "moved to another shelf", "restocked", "added in a sale", "stacked"],
)
def test_baskets(sale, before, after, kind, expected, marks):
    basket = sale([shelf(*names) for names in before], [shelf(*names) for names in after], kind)
    assert (lines(basket), doubts(basket), basket.charge) == (expected, marks, kind == SALE and not marks)


def veiled(image, depth, level):
    depth = cv2.resize(np.array(depth, np.float32), size_of(image))
    return cv2.blendLinear(np.full_like(image, level), image, depth, 1 - depth)


DISTURBED = {
    "dimmed": lambda image: image // 2,
    "another lamp": lambda image: cv2.transform(image, np.diag([0.6, 1, 1.2])),
    "fog": lambda image: veiled(cv2.blur(image, (3, 3)), [[0.45]], 200),
    "glare": lambda image: veiled(image, [[0.6, 0.1, 0], [0.2, 0, 0]], 255),
    "shadow": lambda image: veiled(image, [[0.5, 0.5, 0.5, 0, 0, 0]], 0),
    "shake": lambda image: cv2.warpAffine(
        image, np.array([[1, 0.003, 5.0], [-0.003, 1, -3]]), size_of(image), borderMode=1
    ),
}


@pytest.mark.parametrize("name", DISTURBED)
def test_what_is_only_light_or_shake_is_not_a_change(bundle, tmp_path, name):
    with till(tmp_path, bundle, FULL) as agent:
        nothing, one = (visit(agent, image) for image in (DISTURBED[name](FULL), shelf(CHILLI, None, POP)))
    assert (lines(nothing), nothing.charge) == ({}, True)
    assert (lines(one), one.charge) == ({WAFO: (1, 0, 0)}, True)


def in_place_of_the_first(change):
    image, place = FULL.copy(), np.s_[46:174, 62:158]
    image[place] = change(image[place])
    return image


SWAPS = {
    "a look-alike": shelf(LIME, WAFO, POP),
    "a plain card": in_place_of_the_first(lambda pack: pack.mean(axis=(0, 1))),
    "a card in its colours": in_place_of_the_first(lambda pack: np.median(pack, axis=1, keepdims=True)),
    "a card in the shelf's colour": in_place_of_the_first(lambda _: shelf()[46:174, 62:158] * 0.88),
    "a dark lid": cv2.circle(FULL.copy(), (110, 110), 85, (20, 20, 20), cv2.FILLED),
    "a burnt-out patch": veiled(
        FULL, [[1, 1, 1, 0.5, 0, 0, 0, 0]] * 3 + [[0.5, 0.5, 0.5, 0.3, 0, 0, 0, 0], [0] * 8], 255
    ),
}


@pytest.mark.parametrize("name", SWAPS)
def test_something_else_in_a_products_place_is_neither_free_nor_charged(sale, name):
    assert not sale([FULL], [SWAPS[name]]).charge


def test_every_sale_is_marked_while_a_products_place_is_burnt_out(drawn, tmp_path):
    with till(tmp_path, drawn.bundle, FULL) as agent:
        glare = SWAPS["a burnt-out patch"]
        assert [doubts(visit(agent, image)) for image in (glare, glare - 6, glare)] == [{"HIDDEN_PRODUCT"}] * 3
        assert visit(agent, FULL).charge


def test_a_change_that_the_detector_does_not_see_is_marked(variants, tmp_path):
    with till(tmp_path, variants["blind"], FULL) as agent:
        basket = visit(agent, shelf(None, WAFO, POP))
    assert doubts(basket) == {"UNKNOWN_OBJECT"} and not basket.lines


@pytest.mark.parametrize("wedged", [False, True])
def test_a_jostled_product_explains_only_what_slid_with_it(sale, wedged):
    before, after = FULL.copy(), FULL.copy()
    after[30:190, 40:180] = np.roll(FULL, (3, -4), (0, 1))[30:190, 40:180]
    if wedged:  # the edge of a product that stands behind it
        before[55:165, 158:173] = FULL[55:165, 280:295]
    basket = sale([before], [after])
    assert (doubts(basket), basket.charge) == (({"UNKNOWN_OBJECT"}, False) if wedged else (set(), True))


@pytest.mark.parametrize(("rival_vote", "sure"), [(0.1, CHILLI), (0.7, "")])
def test_a_detector_that_is_torn_does_not_back_a_faint_likeness(rival_vote, sure):
    certainty = Certainty(likeness=0.74, lead=0.12)
    name = Name({CHILLI: 0.76, LIME: 0.6}, {CHILLI: 0.77, POP: rival_vote})
    assert name.judged(certainty, ()).sure == sure


def test_two_poor_looks_do_not_add_up_to_a_sure_name():
    certainty = Certainty(likeness=0.74, lead=0.12)
    likelier, backed = Name({CHILLI: 0.76, LIME: 0.5}, {CHILLI: 0.2}), Name({CHILLI: 0.5, LIME: 0.4}, {CHILLI: 0.7})
    good = Name({CHILLI: 0.8, LIME: 0.5}, {CHILLI: 0.9})
    for first, second, sure in [(likelier, backed, ""), (backed, likelier, ""), (likelier, good, CHILLI)]:
        assert first.with_later(second).judged(certainty, ()).sure == sure


@pytest.mark.parametrize(("rival_vote", "sure"), [(0.1, CHILLI), (0.4, "")])
def test_no_name_is_sure_while_both_models_would_vouch_for_another(rival_vote, sure):
    name = Name({CHILLI: 0.99, LIME: 0.85}, {CHILLI: 0.83, LIME: rival_vote})
    assert name.judged(Certainty(likeness=0.74, lead=0.12), ()).sure == sure


def test_what_is_lifted_off_the_middle_of_a_product_does_not_go_free(sale):
    before = FULL.copy()
    before[90:130, 95:125] = cv2.resize(pack(NAMES.index(POP))[..., :3], (30, 40))
    assert not sale([before], [FULL]).charge


@pytest.mark.parametrize("fate", ["still shows", "is there in a smaller box"])
def test_an_object_that_has_lost_a_part_is_marked(drawn, detector, tmp_path, fate):
    with till(tmp_path, drawn.bundle, FULL) as agent:
        ((camera, before),) = agent.keeper.shelves.items()
    whole, *others = before.items
    rest = [] if fate == "still shows" else [replace(whole, id="rest", xyxy=boxes.grow(whole.xyxy, -0.08))]
    departures = [Departure(whole, still_shows=not rest)]
    seen = Survey(before.frame, before.found, before.bare, others, departures, rest, unmoved={"rest"})
    result = step({camera: before}, {camera: seen}, Observer(detector, None), ())
    assert result.changes[-1].kind == "unexplained" and len(result.after[camera].items) == 3


@pytest.mark.parametrize("margin", [0.02, -0.09])
def test_a_place_under_a_moved_product_is_not_empty_though_it_has_the_shelfs_colour(drawn, detector, tmp_path, margin):
    with till(tmp_path, drawn.bundle, FULL) as agent:
        ((camera, before),) = agent.keeper.shelves.items()
    lower, upper, other = before.items
    departures = [Departure(item, is_uncovered=True) for item in (lower, upper)]
    on_top = replace(upper, id="on top", xyxy=boxes.grow(lower.xyxy, margin))
    seen = Survey(before.frame, before.found, before.bare, [other], departures, [on_top])
    changes = step({camera: before}, {camera: seen}, Observer(detector, None), ()).changes
    assert [(change.kind, change.item.id) for change in changes] == [("moved", upper.id), ("covered", lower.id)]


@pytest.mark.parametrize("twin", ["may lie on it", "lay there unnoticed"])
def test_an_identical_pack_is_not_taken_for_the_one_that_left(drawn, detector, tmp_path, twin):
    with till(tmp_path, drawn.bundle, shelf(CHILLI, CHILLI)) as agent:
        ((camera, before),) = agent.keeper.shelves.items()
    first, second = before.items
    seen = Survey(before.frame, before.found, before.bare, arrivals=[replace(second, id="twin")])
    if twin == "may lie on it":
        seen.departures = [Departure(second), Departure(first, is_uncovered=True)]
    else:
        seen.departures, seen.unmoved = [Departure(first, is_uncovered=True)], {"twin"}
    assert any(change.doubt for change in step({camera: before}, {camera: seen}, Observer(detector, None), ()).changes)


def test_a_product_put_back_where_it_hardly_shows_is_not_charged(drawn, tmp_path):
    faint = cv2.addWeighted(shelf(CHILLI, WAFO, None, None, POP), 0.3, shelf(CHILLI, WAFO), 0.7, 0)
    with till(tmp_path, drawn.bundle, FULL) as agent:
        basket = visit(agent, faint)
    assert basket.marks or lines(basket) == {POP: (0, 0, 1)}


def test_a_product_that_the_gallery_lacks_is_not_charged_as_its_look_alike(recognising, tmp_path):
    with till(tmp_path, recognising, shelf(UNSEEN, CHILLI, LIME)) as agent:
        assert agent.visits.stock().doubtful == 1
        assert not visit(agent, shelf(None, CHILLI, LIME)).charge


def test_a_camera_that_has_moved_is_marked_once(drawn, tmp_path):
    with till(tmp_path, drawn.bundle, FULL) as agent:
        assert "CAMERA_MOVED" in doubts(visit(agent, np.roll(FULL, 20, axis=0)))
        basket = visit(agent, np.roll(shelf(CHILLI, WAFO), 20, axis=0))
    assert basket.charge and lines(basket) == {POP: (1, 0, 0)}


@pytest.mark.parametrize("second", [np.s_[:], np.s_[:, 200:], np.s_[::-1, ::-1]], ids=["same", "part", "opposite"])
@pytest.mark.parametrize("after", [shelf(CHILLI, None, POP), shelf(CHILLI, None, POP, WAFO)], ids=["taken", "moved"])
def test_cameras_that_overlap_never_charge_twice(drawn, tmp_path, second, after):
    with till(tmp_path, drawn.bundle, FULL, FULL[second]) as agent:
        basket = visit(agent, after, after[second])
    assert "CAMERAS_OVERLAP" in doubts(basket) or not any(line.taken for line in basket.lines)


@pytest.mark.parametrize("change", [{"assortment": [WAFO]}, {"by_class": {CHILLI: Entry(name="Old", retired=True)}}])
def test_a_product_that_the_cabinet_does_not_sell_is_not_charged(drawn, tmp_path, change):
    with till(tmp_path, drawn.bundle, FULL) as agent:
        vars(agent.catalogue).update(change)
        assert doubts(visit(agent, shelf(None, WAFO, POP))) == {"OUTSIDE_ASSORTMENT"}


def test_evidence_shows_the_doubtful_place_first_and_lists_what_it_leaves_out(drawn, tmp_path, monkeypatch):
    monkeypatch.setattr(visits, "MOST_SHOWN", 2)
    before, after = (cv2.resize(image, None, fx=2, fy=2) for image in (shelf(CHILLI, WAFO, POP, LIME), shelf()))
    with till(tmp_path, drawn.bundle, before) as agent:
        basket = visit(agent, cv2.circle(after, (1060, 610), 120, (160, 40, 160), cv2.FILLED))
        evidence = agent._ledger.next_to_send().evidence
    assert [(place.doubtful, bool(place.after_id)) for place in basket.places] == [
        (True, True),
        (False, True),
        *[(False, False)] * 3,
    ]
    assert [item.sample.id for item in evidence[:2]] == [basket.places[0].before_id, basket.places[0].after_id]
    assert min(decode_image(evidence[1].sample.jpeg, "evidence").shape[:2]) >= 240


def test_a_bundle_of_format_1_as_it_was_first_written_still_sells(drawn, tmp_path):
    folder = shutil.copytree(drawn.bundle, tmp_path / "bundle")
    manifest = json.loads((folder / "manifest.json").read_text())
    del manifest["certainty"], manifest["light"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    with till(tmp_path / "home", folder, FULL) as agent:
        basket = visit(agent, shelf(CHILLI, WAFO))
    assert manifest["format_version"] == 1 and basket.charge and lines(basket) == {POP: (1, 0, 0)}


def test_composed_sales_are_right_or_marked_and_swaps_are_marked(bundle):
    pieces = [(name, pack(number)) for number, name in enumerate(NAMES) if name != UNSEEN]
    pieces = [(name, Piece(bgra, corners(np.array([0, 0, *size_of(bgra)])))) for name, bgra in pieces]
    composed = ComposedShelf(np.random.default_rng(0), shelf(), pieces, area=(0, 0, 1, 1), odds=0.12)
    result = measure(bundle, composed, sales=40, products=7)
    assert result["honest"]["wrong"] == result["swaps"]["unmarked"] == 0 and result["honest"]["right"] >= 20, result
