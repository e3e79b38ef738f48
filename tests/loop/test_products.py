"""A range that changes: products that are listed, photographed, learnt and retired."""

import numpy as np
import pytest

from support.commands import as_json, vendsight
from support.fleet import refused, serves, wait_until
from support.shelves import CHILLI, WAFO, photograph, shelf, with_stranger
from vendsight.cli.demo.products import NAMES
from vendsight.core.images import write_jpeg
from vendsight.protos.v1.basket_pb2 import VISIT_KIND_RESTOCK, VISIT_KIND_SALE
from vendsight.protos.v1.trainer_pb2 import PublishViewsRequest

BERRY = "Crunch berry"


@pytest.fixture
def photos(tmp_path):
    """A folder for the new product by its SKU, and one of blanks by its product's name."""
    for number in range(10):
        write_jpeg(tmp_path / "B-1" / f"{number}.jpg", np.roll(with_stranger(number % 6), number, axis=1))
        write_jpeg(tmp_path / "lens cap" / f"{number}.jpg", np.full((90, 90, 3), number, np.uint8))
    (tmp_path / "list.csv").write_text(f"Name;SKU\n{BERRY};B-1\nLens/cap;L-1\nNo pictures;\n", encoding="utf-8-sig")
    return tmp_path


def states(site):
    return {product.name: (product.ready, product.needs) for product in site.listed("products")}


def visit(agent, image, kind):
    name = str(agent.cameras[0].frames)
    agent.visits.open(name, kind)
    agent.process(photograph(image))
    return agent.visits.close(name)


def test_an_imported_product_sells_through_the_recogniser_with_no_round(make_site, recognising, tiny, photos):
    site = make_site(rollout={"soak_seconds": 3600})
    site.operator.publish(recognising, tiny)
    wait_until(serves(agent := site.agent(backend="cpu"), 1))
    agent.process(photograph(shelf()))
    importing = ("products", "import", photos / "list.csv", "--home", site.settings.home)
    assert as_json(*importing) == {"added": 3, "changed": 0, "unchanged": 0, "without_folder": ["No pictures"]}
    assert states(site)[BERRY] == (False, "a trainer to look at its pictures")
    site.trainer()
    wait_until(serves(agent, 2))
    assert not visit(agent, with_stranger(2), VISIT_KIND_RESTOCK).marks
    basket = visit(agent, shelf(), VISIT_KIND_SALE)
    assert basket.charge and [(line.sku, line.taken) for line in basket.lines] == [("B-1", 1)]
    assert {name: state for name, state in states(site).items() if state != (True, "")} == {
        BERRY: (True, "a round, to teach the detector its pictures"),
        "Lens/cap": (False, "other photographs: these are blank, dark or blurred"),
        "No pictures": (False, "at least 3 photographs"),
    }
    assert as_json(*importing)["unchanged"] == 3
    assert len(site.listed("versions")) == 2 and not site.listed("rounds")


def test_a_round_learns_what_it_can_and_old_ids_stay(make_site, drawn, photos):
    site = make_site(rounds={"steps": 120, "deep": False})
    site.operator.publish(drawn.bundle, drawn.data)
    wait_until(serves(agent := site.agent(backend="cpu"), 1))
    agent.process(photograph(shelf(CHILLI, WAFO), 0))  # for the canary to compare
    home, rng = ("--home", site.settings.home), np.random.default_rng(0)
    for number in range(3):  # the one that is held out is like neither of the others
        blocks = rng.integers(256, size=(6, 6, 1), dtype=np.uint8).repeat(3, 2).repeat(20, 0).repeat(20, 1)
        write_jpeg(photos / "odd" / f"{number}.jpg", shelf(WAFO)[50:170, 60:160] if number == 2 else blocks)
    vendsight("products", "add", "Odd", photos / "odd", *home)
    vendsight("products", "add", "Blank", photos / "lens cap", *home)
    assert as_json("products", "add", BERRY, photos / "B-1", "--sku", "B-1", *home)["id"] == 12
    site.trainer()
    said = " ".join(vendsight("rounds", "start", "--wait", *home).stdout.split())
    assert f"Learnt {BERRY}:" in said and "Has not learnt Odd" in said, said
    wait_until(serves(agent, 2))
    detector = agent.serving.detector
    assert detector.names == [*NAMES, BERRY]
    assert detector(with_stranger(4)).class_id.tolist() == [9]
    assert sorted(detector(shelf(CHILLI, WAFO)).class_id.tolist()) == [NAMES.index(CHILLI), NAMES.index(WAFO)]
    assert [states(site)[name][0] for name in (BERRY, "Odd", "Blank")] == [True, False, False]
    assert "could not learn" in states(site)["Odd"][1] and not states(site)[BERRY][1]


def test_views_of_pictures_that_have_since_changed_are_asked_for_again(site, photos):
    def publish(basis):
        seen = {"incumbent_sha256": basis.incumbent_sha256, "editions": basis.editions, "needs": {BERRY: "better ones"}}
        site.home.views.publish(PublishViewsRequest(**seen))

    site.call("AddProduct", name=BERRY, photos=site.operator.upload_photos([photos / "lens cap"], BERRY))
    stale, _ = site.home.views.wanted()
    vendsight("products", "update", BERRY, photos / "B-1", "--replace", "--home", site.settings.home)
    publish(stale)
    basis, _ = site.home.views.wanted()
    assert (basis.editions[BERRY], len(basis.photos)) == (2, 10)
    publish(basis)
    assert not site.home.views.wanted() and states(site)[BERRY] == (False, "better ones")


def test_a_list_is_imported_whole_or_not_at_all(site):
    site.call("UpdateProduct", product=WAFO, sku="W-1")
    with refused("FAILED_PRECONDITION", f"nothing was imported, because of '{WAFO}'"):
        site.call("ImportProducts", products=[{"name": "First"}, {"name": WAFO, "sku": "W-2"}])
    assert "First" not in states(site)
    reply = site.call("ImportProducts", products=[{"name": CHILLI, "sku": "C-1"}, {"name": "Renamed", "sku": "W-1"}])
    assert (reply.added, reply.changed) == (0, 2)
    coded = {product.class_name: (product.name, product.sku) for product in site.listed("products") if product.sku}
    assert coded == {CHILLI: (CHILLI, "C-1"), WAFO: ("Renamed", "W-1")}


def test_a_retired_product_sells_through_only_if_asked_and_is_never_restocked(site):
    wait_until(serves(agent := site.agent(backend="cpu"), 1))
    agent.process(photograph(shelf(WAFO, None, WAFO)))
    site.call("UpdateProduct", product=WAFO, retired=True)
    wait_until(lambda: agent.catalogue[WAFO].retired)
    assert not visit(agent, shelf(WAFO), VISIT_KIND_SALE).charge
    vendsight("products", "retire", WAFO, "--sell-through", "--home", site.settings.home)
    wait_until(lambda: agent.catalogue[WAFO].sells_through)
    assert visit(agent, shelf(), VISIT_KIND_SALE).charge
    assert visit(agent, shelf(WAFO), VISIT_KIND_RESTOCK).marks
