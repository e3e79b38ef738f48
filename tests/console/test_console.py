import re
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

from support.fleet import serves, wait_until
from support.shelves import CHILLI, LIME, WAFO, photograph, sample, shelf
from vendsight.cli.demo.products import NAMES
from vendsight.cli.simulation import reviewer
from vendsight.core.images import encode_jpeg
from vendsight.core.wire import to_box, to_xyxy
from vendsight.protos.v1 import sample_pb2 as pb
from vendsight.protos.v1.device_pb2 import UploadSamplesRequest, UploadVisitRequest
from vendsight.trainer.datasets.reader import read_dataset

ODD_NAME = '<img src=x onerror="boom()"> چیپس & نمک'
expect.set_options(timeout=30_000)


def upload(site, *samples):
    site.device().UploadSamples(UploadSamplesRequest(samples=samples))


def labels(site):
    return [stored.label.name or stored.label.kind for stored in site.listed("samples")]


def test_nothing_is_readable_without_signing_in(site, join):
    upload(site, sample())
    for path in ("/samples/1.jpg", "/products/1.jpg", "/", "/fleet", "/visits", "/models", "/audit"):
        with pytest.raises(urllib.error.HTTPError, match="401"):
            urllib.request.urlopen(site.server.console + path)
    page = join()
    page.get_by_role("button", name="Sign out").click()
    for password, heading in (("wrong password", "Sign in"), ("a long password", "Overview")):
        page.get_by_label("Name").fill("ana")
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()
        expect(page.locator("h1")).to_have_text(heading)


def test_a_reviewer_cannot_release_or_revoke_and_forms_need_their_token(site, join):
    site.enrolled()
    page = join("rui", "reviewer")
    token = page.locator("meta[name=csrf]").get_attribute("content")
    for path in ("/models/rollback", "/models/1/promote", "/fleet/cabinet/revoke", "/fleet/token"):
        assert page.request.post(path, form={"csrf": token}).status == 403
    assert join().request.post("/fleet/cabinet/revoke", form={"csrf": token}).status == 403
    assert not site.listed("devices")[0].revoked


def test_review_by_keyboard_with_a_corrected_box_and_undo(site, join):
    upload(site, sample(worth=0.9), sample(worth=0.8), sample(WAFO, worth=0.5), sample(LIME, worth=0.2))
    page = join()
    page.goto("/review")
    expect(page.locator("#question")).to_have_text(f"Are these 2 {CHILLI}?")
    area = page.locator("figure[data-number='1'] image").bounding_box()
    page.mouse.move(area["x"] + 0.25 * area["width"], area["y"] + 0.25 * area["height"])
    page.mouse.down()
    page.mouse.move(area["x"] + 0.75 * area["width"], area["y"] + 0.75 * area["height"], steps=3)
    page.mouse.up()
    page.keyboard.press("Enter")
    page.keyboard.press("n")
    wait_until(lambda: labels(site) == [CHILLI, CHILLI, pb.LABEL_KIND_NOT_A_PRODUCT, 0])
    first, second, *_ = site.listed("samples")
    assert to_xyxy(first.label.box) == pytest.approx([77.5, 67.5, 142.5, 152.5], abs=2) and not second.label.HasField(
        "box"
    )
    page.keyboard.press("z")
    wait_until(lambda: labels(site)[2] == 0)
    page.keyboard.press("/")
    page.keyboard.type("pop li")
    page.keyboard.press("Enter")
    page.keyboard.press("s")
    expect(page.get_by_text("Nothing waits for review")).to_be_visible()
    wait_until(lambda: labels(site) == [CHILLI, CHILLI, "Pop lime", 0])
    assert first.label.author == "user:ana"


def test_a_product_named_with_markup_and_persian_shows_as_typed(site, join):
    upload(site, *[sample() for _ in range(3)])
    page = join()
    page.goto("/review")
    expect(page.locator("#crops figure")).to_have_count(3)
    page.keyboard.press("p")
    page.locator("#new").get_by_label("Name").fill(ODD_NAME)
    page.keyboard.press("Enter")
    wait_until(lambda: labels(site) == [ODD_NAME] * 3)
    page.goto("/products")
    expect(page.get_by_role("heading", name=ODD_NAME, exact=True)).to_be_visible()
    page.get_by_text("Add a product").click()
    page.get_by_label("Name").first.fill("Berry")
    photos = [
        {"name": f"{n}.jpg", "mimeType": "image/jpeg", "buffer": encode_jpeg(shelf(*[None] * n, CHILLI))}
        for n in range(3)
    ]
    page.get_by_label("About ten photographs").set_input_files(photos)
    page.get_by_role("button", name="Add", exact=True).click()
    expect(page.get_by_role("heading", name="Berry")).to_be_visible()


def test_an_audit_frame_is_labelled_whole(site, join):
    whole = {"crop": to_box([0, 0, 640, 416]), "jpeg": encode_jpeg(shelf(CHILLI, WAFO)), "detection": None}
    upload(site, sample(whole_frame=True, neighbours=[sample().detection], **whole))
    page = join()
    page.goto("/review")
    area = page.locator("#crops image").bounding_box()
    page.mouse.move(area["x"] + 0.44 * area["width"], area["y"] + 0.1 * area["height"])
    page.mouse.down()
    page.mouse.move(area["x"] + 0.56 * area["width"], area["y"] + 0.44 * area["height"], steps=3)
    page.mouse.up()
    page.keyboard.type(WAFO)
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    wait_until(lambda: [item.name for item in site.listed("samples")[0].label.products] == [CHILLI, WAFO])


def test_a_round_is_started_reaches_an_agent_and_is_rolled_back(site, join, drawn):
    wait_until(serves(agent := site.agent(), 1))
    scenes = [example.load() for example in read_dataset(drawn.field).splits["train"][:30]]
    for number, scene in enumerate(scenes):
        agent.process(photograph(scene.image, number))
    assert agent.flush(60)
    truth = [(scene.xyxy, [NAMES[class_id] for class_id in scene.class_id], NAMES) for scene in scenes]
    site.operator.label(
        {item.number: reviewer.answer(item.sample, *truth[item.sample.frame]) for item in site.listed("samples")}
    )
    site.trainer()
    page = join()
    page.goto("/models")
    page.get_by_role("button", name="Start a round").click()
    expect(page.get_by_text("Better: field score")).to_be_visible(timeout=300_000)
    expect(page.locator("tr[data-version='2'] .serving")).to_have_text("1")
    page.get_by_role("button", name="Roll back").click()
    expect(page.locator("tr[data-version='1'] .serving")).to_have_text("1")
    assert agent.serving.version == 1
    page.get_by_role("link", name="Round 1").click()
    expect(page.get_by_text("Better: field score")).to_be_visible()
    assert page.request.get(page.locator(".example").first.get_attribute("src")).ok
    for path in ("/", "/fleet", "/fleet/cabinet", "/products", "/visits?everything=true", "/audit"):
        assert page.goto(path).ok, path


def test_a_basket_is_corrected_and_its_evidence_becomes_a_label(site, join):
    basket = {
        "visit_id": "a",
        "kind": 1,
        "marks": [{"doubt": 2}],
        "lines": [{"class_name": CHILLI, "name": CHILLI, "taken": 1}],
    }
    site.device().UploadVisit(
        UploadVisitRequest(id="a", basket=basket, evidence=[{"sample": sample()} for _ in range(2)])
    )
    page = join("rui", "reviewer")
    page.goto("/visits")
    page.get_by_role("link", name="Sale 1").click()
    page.get_by_label("Product").first.select_option(LIME)
    page.get_by_label("What it shows").first.select_option(LIME)
    page.get_by_label("What it shows").last.select_option(label="Only the shelf")
    page.get_by_role("button", name="Settle the basket").click()
    expect(page.get_by_role("heading", name=re.compile("Nothing to settle"))).to_be_visible()
    (visit,) = site.listed("visits")
    assert [(line.name, line.taken) for line in visit.basket.lines] == [(LIME, 1)] and visit.basket.charge
    assert labels(site) == [LIME, pb.LABEL_KIND_NOT_A_PRODUCT]
