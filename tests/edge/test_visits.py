import subprocess
import sys
import threading
from contextlib import ExitStack
from itertools import cycle, pairwise

import numpy as np
import pytest

from support.cameras import Feed, RtspCamera
from support.commands import as_json, in_background, vendsight
from support.fleet import refused, serves, wait_until
from support.paths import ROOT, SHARED
from support.shelves import CHILLI, POP, WAFO, drop, shelf
from support.tills import doubts
from vendsight.edge.agent import running_agent
from vendsight.edge.api import serving_api
from vendsight.edge.cameras.lens import Lens
from vendsight.edge.cameras.sources import read_frames
from vendsight.edge.client import Cabinet
from vendsight.edge.config import CameraSettings, EdgeSettings, VisitSettings
from vendsight.edge.storage.disk import Disk
from vendsight.edge.visits.archive import Archive, visit_folder
from vendsight.protos.v1 import basket_pb2 as pb


def taken(basket):
    return {line.name: line.taken for line in basket.lines if line.taken}


@pytest.fixture
def live(drawn, short_path):
    settings = EdgeSettings(home=short_path, bundle=drawn.bundle, visits={"settle_seconds": 4})
    with ExitStack() as stack:
        agent = stack.enter_context(running_agent(settings))
        stack.enter_context(serving_api(agent, settings.api_address))
        yield stack.enter_context(Cabinet(settings.api_address)), stack.enter_context(Feed(agent, shelf(CHILLI, WAFO)))


def test_a_sale_is_safe_to_repeat(live, short_path):
    cabinet, feed = live
    assert {line.name: line.count for line in cabinet.stock().lines} == {CHILLI: 1, WAFO: 1}
    cabinet.open("../a")
    feed.show(shelf(None, WAFO))
    assert not cabinet.open("../a").closed and cabinet.health().open_visit_id == "../a"
    with refused("FAILED_PRECONDITION", "still open"):
        cabinet.open("b")
    basket = cabinet.close("../a")
    assert basket.charge and taken(basket) == {CHILLI: 1}
    feed.show(shelf())
    assert cabinet.close("../a") == basket and cabinet.open("../a").closed
    with refused("NOT_FOUND"):
        cabinet.close("never")
    assert next(cabinet.watch()).camera == "camera"
    wait_until(lambda: len(list(visit_folder(short_path, "../a").glob("*.jpg"))) == 2)


def test_only_a_sale_charges(live):
    cabinet, feed = live
    cabinet.open("r", "restock")
    feed.show(shelf(None, WAFO, POP))
    basket = cabinet.close("r")
    assert taken(basket) == {CHILLI: 1} and not basket.marks and not basket.charge


WAVING = cycle([shelf(None, WAFO), shelf(POP, WAFO)])


@pytest.mark.parametrize(
    ("image", "frozen", "doubt"),
    [
        (np.full((416, 640, 3), 150, np.uint8), False, "CAMERA_COVERED"),
        (shelf(CHILLI, WAFO) // 14, False, "CAMERA_DARK"),
        (shelf(CHILLI, WAFO), True, "CAMERA_FROZEN"),
        (lambda: next(WAVING), False, "MOVEMENT"),
    ],
    ids=["covered", "dark", "frozen", "a hand in view"],
)
def test_a_camera_that_cannot_be_believed_marks_the_basket(live, image, frozen, doubt):
    cabinet, feed = live
    cabinet.open("a")
    feed.frozen = frozen
    feed.show(image)
    basket = cabinet.close("a")
    assert doubts(basket) == {doubt} and not basket.charge and not basket.lines


def test_a_visit_outlasts_a_kill_with_the_door_open_and_reaches_the_server_once(site, short_path):
    (folder := short_path / "frames").mkdir()
    drop(folder, shelf(CHILLI, WAFO))
    edge = site.enrolled()
    site.call("UpdateProduct", product=CHILLI, sku="C-1")
    run, home = ("edge", "run", "--source", folder, "--home", edge.home), ("--home", edge.home)
    with in_background(*run) as agent, Cabinet(edge.api_address, 120) as cabinet:
        wait_until(lambda: cabinet.health().ready)
        vendsight("edge", "open", "order-1", *home)
        agent.kill()
        agent.wait()
    drop(folder, shelf(None, WAFO))
    with in_background(*run), Cabinet(edge.api_address, 120) as cabinet:
        wait_until(lambda: cabinet.health().ready)
        basket = as_json("edge", "close", "order-1", *home)
        assert basket["charge"] and [(line["sku"], line["taken"]) for line in basket["lines"]] == [("C-1", 1)]
        cabinet.close("order-1")

        example = [sys.executable, ROOT / "examples" / "controller.py", edge.api_address, "order-2"]
        controller = subprocess.Popen(example, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert "Door unlocked" in controller.stdout.readline()
        frames = cabinet.health().status.frames
        drop(folder, shelf())
        wait_until(lambda: cabinet.health().status.frames > frames)
        assert controller.communicate("\n")[0] == f"Charge 1 x {WAFO}\n"
        wait_until(lambda: not cabinet.health().status.unsent_visits)
    assert [visit.basket.visit_id for visit in site.listed("visits")] == ["order-1", "order-2"]


def test_a_release_waits_for_the_door(site, tiny, variants):
    agent = site.agent()
    wait_until(serves(agent, 1))
    with Feed(agent, shelf(CHILLI, WAFO)) as feed:
        agent.visits.open("a", pb.VISIT_KIND_SALE)
        site.operator.publish(variants["twin"], tiny, now=True)
        wait_until(lambda: agent.status().comparison.version == 2)
        feed.show(shelf(None, WAFO))
        assert agent.serving.version == 1
        basket = agent.visits.close("a")
    assert basket.version == 1 and basket.charge
    wait_until(serves(agent, 2))


def test_an_abandoned_visit_is_closed_for_review(drawn, short_path):
    settings = EdgeSettings(home=short_path, bundle=drawn.bundle, visits={"abandon_minutes": 0.001})
    with running_agent(settings) as agent, Feed(agent, shelf(CHILLI)):
        agent.visits.open("a", pb.VISIT_KIND_SALE)
        wait_until(lambda: agent.visits.open_visit is None)
        assert doubts(agent.visits.close("a")) == {"INTERRUPTED"}


def test_an_rtsp_camera_that_stalls_is_reported_and_reopened_while_another_goes_on(drawn, short_path, caplog):
    top, bottom = RtspCamera(shelf(CHILLI, WAFO)), RtspCamera(shelf(POP))
    cameras = [{"name": "top", "source": top.url}, {"name": "bottom", "source": bottom.url}]
    with running_agent(EdgeSettings(home=short_path, bundle=drawn.bundle, cameras=cameras)) as agent:
        (reading := threading.Thread(target=agent.run_cameras)).start()

        def faults():
            return [camera.fault for camera in agent.status().cameras]

        wait_until(lambda: not any(faults()) and all(camera.settled for camera in agent.cameras))
        agent.visits.open("stalled", pb.VISIT_KIND_SALE)
        top.stalled = True
        wait_until(lambda: faults() == [pb.DOUBT_CAMERA_MISSING, 0])
        assert doubts(agent.visits.close("stalled")) == {"CAMERA_MISSING"}
        wait_until(lambda: top.sessions > 1)
        top.stalled = False
        wait_until(lambda: not any(faults()))
        agent.visits.open("back", pb.VISIT_KIND_SALE)
        top.image = shelf(None, WAFO)
        wait_until(lambda: len(agent.visits.stock().lines) == 2)
        basket, status = agent.visits.close("back"), agent.status()
        agent.stopping.set()
        reading.join()
    top.close()
    bottom.close()
    assert basket.charge and taken(basket) == {CHILLI: 1}
    assert "No frame from" in caplog.text and "s3cret" not in caplog.text + str(status)


@pytest.mark.skipif(
    not (SHARED / "bottles.mp4").exists(), reason="needs ../shared/data, which is not part of the project"
)
def test_in_a_real_video_of_unknown_bottles_none_is_charged_and_none_leaves_unnoticed(drawn, short_path):
    frames = [frame.image for frame in read_frames(str(SHARED / "bottles.mp4"))]
    held = {0: 3, 125: 3, 275: 2, 440: 3, 575: 1, 610: 1, 775: 2, 885: 3, 1000: 2, 1125: 3, 1175: 3}  # model-labelled
    with running_agent(EdgeSettings(home=short_path, bundle=drawn.bundle)) as agent, Feed(agent, frames[0]) as feed:
        for start, end in pairwise(held):
            agent.visits.open(str(start), pb.VISIT_KIND_SALE)
            for image in frames[start:end:25]:
                feed.show(image)
            feed.show(frames[end])
            basket = agent.visits.close(str(start))
            assert basket.charge == (held[start] == held[end]) and not (basket.charge and taken(basket)), start


def test_the_lens_turns_and_then_cuts():
    image = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    assert np.array_equal(
        Lens(CameraSettings(source="0", rotate=90, region=(0, 0, 1, 0.5)))(image), np.rot90(image, -1)[:2]
    )


def test_the_lens_straightens_a_fisheye():
    image = np.zeros((200, 200, 3), np.uint8)
    image[100, 100 + round(100 * np.arctan(0.8))] = 255
    lens = Lens(
        CameraSettings(source="0", fisheye={"focal": (100, 100), "centre": (100, 100), "distortion": (0, 0, 0, 0)})
    )
    assert abs(lens(image)[100, :, 0].argmax() - 180) <= 1


def test_kept_frames_stay_within_their_size(tmp_path):
    archive = Archive(tmp_path, VisitSettings(keep_frames_bytes=200_000), Disk(tmp_path))
    for number in range(12):
        archive.keep(str(number), "before", {"top": shelf(CHILLI)})
    archive.close()
    archive.prune()
    assert 0 < sum(path.stat().st_size for path in tmp_path.rglob("*.jpg")) <= 200_000


def test_the_doctor_says_how_to_mend_what_is_wrong(site, drawn, short_path):
    (folder := short_path / "frames").mkdir()
    drop(folder, shelf(CHILLI))
    check = ("edge", "doctor", "--home", site.enrolled().home, "--source", folder, "--bundle", drawn.bundle)
    assert all(finding["ok"] for finding in as_json(*check))
    site.call("RevokeDevice", device="cabinet")
    wait_until(
        lambda: (
            [(f["check"], bool(f["mend"])) for f in as_json(*check, status=None) if not f["ok"]] == [("server", True)]
        )
    )
