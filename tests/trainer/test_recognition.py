"""The recogniser, certainty, and honest validation."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from support.commands import as_json
from support.shelves import CHILLI, LIME, POP, SLOTS, UNSEEN, WAFO, noisy, shelf
from vendsight.cli.demo.products import NAMES, pack
from vendsight.core import Detector, boxes
from vendsight.core.bundle import GALLERY, Bundle
from vendsight.core.detections import Detections
from vendsight.core.errors import BundleError, StateError
from vendsight.core.images import size_of, write_jpeg
from vendsight.core.recognition.recogniser import Recogniser
from vendsight.edge.shelf.observer import Observer
from vendsight.trainer.evaluation.matching import Outcome
from vendsight.trainer.models import mobile
from vendsight.trainer.models.hub import hub_file
from vendsight.trainer.recognition.calibration import detector_confidence
from vendsight.trainer.recognition.pictures import with_pictures
from vendsight.trainer.recognition.views import View
from vendsight.trainer.scenes.scene import Scene


def box_of(name, slot):
    half = np.divide(size_of(pack(NAMES.index(name))), 2)
    return np.concatenate([SLOTS[slot] - half, SLOTS[slot] + half])


def view_of(name):
    return View.of(Scene(noisy(shelf(name)), box_of(name, 0)[None], np.zeros(1, int)), 0, name)


def named(recogniser, crop):
    return next(iter(recogniser.scores(crop, recogniser.describe(crop)).items()))


def test_the_recogniser_names_look_alikes_any_way_round_and_says_none_of_these(recognising):
    bundle = Bundle.open(recognising)
    recogniser, bar = Recogniser.load(bundle), bundle.manifest.certainty.likeness
    for quarters, name in enumerate((CHILLI, LIME, WAFO, POP)):
        best, score = named(recogniser, view_of(name).crop.turned(quarters))
        assert best == name and score >= bar
    assert named(recogniser, view_of(UNSEEN).crop)[1] < bar and bundle.manifest.format_version == 2


def test_views_added_to_the_gallery_name_their_product_and_a_new_edition_replaces_them(recognising, tmp_path):
    bundle = Bundle.open(recognising)
    before, bar = len(Recogniser.load(bundle).gallery.names), bundle.manifest.certainty.likeness
    for edition, count in ((1, 3), (2, 2)):
        naming, needs = with_pictures(bundle, {UNSEEN: edition}, lambda name, count=count: [view_of(name)] * count)
        (folder := tmp_path / str(edition)).mkdir()
        bundle = Bundle(folder, naming.write(folder, bundle.manifest, 0.5))
        recogniser = Recogniser.load(bundle)
        best, score = named(recogniser, view_of(UNSEEN).crop)
        assert (best, needs, len(recogniser.gallery.names)) == (UNSEEN, {UNSEEN: ""}, before + count) and score >= bar


def test_useless_pictures_stay_out_of_the_gallery(recognising):
    def spoilt(change):
        view = view_of(UNSEEN)
        return [replace(view, crop=replace(view.crop, image=change(view.crop.image)))] * 3

    sets = {
        "dark": spoilt(lambda image: image // 40),
        "blurred": spoilt(lambda image: cv2.GaussianBlur(image, (0, 0), 20)),
        "grain": spoilt(lambda image: np.random.default_rng(0).integers(256, size=image.shape, dtype=np.uint8)),
        "mixed": [view_of(name) for name in (LIME, WAFO, POP)],
    }
    bundle = Bundle.open(recognising)
    naming, needs = with_pictures(
        bundle, dict.fromkeys(sets, 1), lambda name: [replace(v, name=name) for v in sets[name]]
    )
    assert all(needs[name].startswith("other photographs") and not naming.pictured[name].views for name in sets), needs
    assert set(naming.gallery.names) == Recogniser.load(bundle).names


@pytest.mark.parametrize("dimmed", ["the lamp", "only the shelf"])
def test_products_are_named_in_the_light_that_gives_their_known_colours(recognising, dimmed):
    usual, is_product = shelf(CHILLI, WAFO, POP), (shelf(CHILLI, WAFO, POP) != shelf()).any(axis=2)
    frame = usual // 2 if dimmed == "the lamp" else np.where(is_product[..., None], usual, usual // 2)
    observer = Observer(Detector.load(recognising, "cpu"), Recogniser.load(Bundle.open(recognising)))
    seen = observer.look(frame).image
    assert seen[is_product].mean() == pytest.approx(usual[is_product].mean(), rel=0.2)


def test_an_altered_gallery_is_refused(recognising, tmp_path):
    folder = shutil.copytree(recognising, tmp_path / "bundle")
    (folder / GALLERY).write_bytes(b"PK")
    with pytest.raises(BundleError, match="damaged or altered"):
        Recogniser.load(Bundle.open(folder))


@pytest.mark.parametrize(("wrong_at", "expected"), [(0.3, 0.8), (0.9, 0.92)])
def test_the_detector_is_believed_only_above_its_most_confident_mistake(wrong_at, expected):
    xyxy = np.array([[0, 0, 9, 9], [20, 0, 29, 9]], np.float32)
    found = Detections(xyxy, np.array([0.95, wrong_at]), np.array([0, 0]))
    assert detector_confidence([Outcome(found, found, xyxy, np.array([0, 1]))]) == expected


@pytest.fixture
def repeating(tmp_path):
    """A fixed camera's dataset, in which each validation frame lies between two training frames."""
    layouts = [[CHILLI, WAFO, POP, LIME], [WAFO, POP, LIME, CHILLI]]
    for number in range(12):
        names, split = layouts[number // 6][: 4 - number % 6 // 3], "val" if number % 3 == 1 else "train"
        write_jpeg(tmp_path / "images" / split / f"{number}.jpg", noisy(shelf(*names)))
        places = (boxes.scale(box_of(name, slot), (640, 416), (1, 1)) for slot, name in enumerate(names))
        (tmp_path / "labels" / split).mkdir(parents=True, exist_ok=True)
        rows = map(boxes.yolo_row, map(layouts[0].index, names), places)
        (tmp_path / "labels" / split / f"{number}.txt").write_text("".join(rows))
    (tmp_path / "data.yaml").write_text(f"train: images/train\nval: images/val\nnames: {layouts[0]}")
    return tmp_path / "data.yaml"


def test_data_check_notices_a_validation_split_that_repeats_training(repeating, tiny):
    report = as_json("data", "check", repeating)
    assert report["training_poses"] == 8 and report["splits"]["val"]["repeated_boxes"] == 14
    assert "repeat a product" in report["problems"][0]["message"] and not as_json("data", "check", tiny)["problems"]


def test_the_default_training_starts_pretrained_and_scores_poses_that_it_held_out(repeating, encoder, tmp_path):
    try:
        hub_file(mobile.REPOSITORY, "model.safetensors")
    except StateError as error:
        pytest.skip(f"needs the pretrained backbone: {error}")
    unseen = as_json("train", repeating, "-o", tmp_path / "out", "--epochs=4", "--weak-recipe=none")["unseen"]
    manifest = Bundle.open(tmp_path / "out").manifest
    assert unseen["validation_repeats"] == 1 and unseen["held_out_of_training"] and unseen["boxes"] >= 4
    assert (manifest.architecture, manifest.imgsz) == ("yolo11-mobile", 320) and GALLERY in manifest.files
