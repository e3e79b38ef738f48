import subprocess
import sys

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from support.shelves import CHILLI, WAFO, shelf
from vendsight.cli.demo.products import NAMES
from vendsight.core import Detector
from vendsight.core.decode import decode
from vendsight.core.errors import InputError
from vendsight.core.images import size_of
from vendsight.trainer.datasets.reader import read_dataset
from vendsight.trainer.evaluation.scoring import load_scenes, observe, score
from vendsight.trainer.models import checkpoint
from vendsight.trainer.models.architecture import named
from vendsight.trainer.models.export import write_files
from vendsight.trainer.models.network import Network
from vendsight.trainer.models.stock import quiet, tasks
from vendsight.trainer.rounds.composer import RoundBatches
from vendsight.trainer.rounds.pieces import Side
from vendsight.trainer.scenes.augment import Augmenter
from vendsight.trainer.scenes.library import Library
from vendsight.trainer.training.loop import fit
from vendsight.trainer.training.recipes import DEEP_ROUND, HEAD_ROUND

ARCHS = ["yolo11-n", "yolo11-ema-n", "yolo11-eca-n", "wca-det-n", "yolo11-retail-n", "wca-det-s"]
ARCHS += ["yolo11-retail-n:attention=se,fuse=4,mfenet=p3+p4+p5,loss=giou", "yolo11-retail-n:attention=ca,loss=diou"]
ARCHS += ["yolov5nu", "yolov8n", "yolov9t", "yolov10n", "yolo26n"]


@pytest.fixture(scope="module")
def batches(drawn):
    library = Library(read_dataset(drawn.data).splits["train"][:8], 96, 32)
    return RoundBatches(Side(), [], Augmenter(library, HEAD_ROUND.augmentation, np.ones(9, int), 0), 2, 4, 0)


@pytest.mark.parametrize("arch", ARCHS)
def test_every_architecture_is_tuned_grown_exported_and_matches_torch(arch, batches, tmp_path):
    torch.manual_seed(0)
    network = Network(named(arch), NAMES)
    for norm in (module for module in network.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        norm.momentum, norm.eps = 1, 0.1  # real statistics at once, or an untrained network's signal dies out
    fit(network, batches, DEEP_ROUND)
    backbone, head = (
        torch.cat([p.flatten() for m in part for p in m.parameters()]) for part in (network.backbone(), [network.head])
    )
    fit(network, batches, HEAD_ROUND)
    assert torch.equal(backbone, torch.cat([p.flatten() for m in network.backbone() for p in m.parameters()]))
    assert not torch.equal(head, torch.cat([p.flatten() for p in network.head.parameters()]))

    write_files(network, 96, tmp_path, shelf(CHILLI))
    detector, frame = Detector.load(tmp_path, "cpu"), np.ascontiguousarray(np.rot90(shelf(WAFO, CHILLI)))
    image = detector.letterbox(size_of(frame)).apply(frame)  # not the shape that it was traced at
    with detector._backend.slot(size_of(image)) as slot, torch.no_grad():
        slot.image[:] = image
        outputs, wanted = slot.run(), network(torch.from_numpy(image)[None])
    xyxy, logits = decode(outputs, network.strides, [np.arange(level[0, ..., 0].size) for level in outputs[::2]])
    assert (
        np.abs(logits - wanted.logits[0].numpy()).max() < 0.05 and np.abs(xyxy - wanted.xyxy()[0].numpy()).max() < 0.5
    )
    assert checkpoint.from_bundle(detector.bundle).strides == network.strides


def test_growing_past_64_classes_keeps_every_old_answer():
    network, image = Network(named("yolo11-n"), NAMES).eval(), torch.from_numpy(shelf(CHILLI))[None]
    larger = checkpoint.with_classes(network, NAMES + [str(number) for number in range(100)]).eval()
    assert torch.allclose(larger(image).logits[..., :9], network(image).logits, atol=1e-5)


def test_map_matches_pycocotools(detector, drawn):
    outcomes = observe(detector, load_scenes(read_dataset(drawn.field).splits["val"]))

    def listed(image, xyxy, class_id, scores):
        rows = zip(xyxy.tolist(), class_id.tolist(), scores.tolist(), strict=True)
        return [
            {"image_id": image, "category_id": c, "bbox": [x, y, u - x, v - y], "score": s}
            for (x, y, u, v), c, s in rows
        ]

    true = [row for n, o in enumerate(outcomes) for row in listed(n, o.true_xyxy, o.true_class, o.true_class)]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": number} for number in range(len(outcomes))],
        "categories": [{"id": number} for number in range(9)],
        "annotations": [row | {"id": number, "area": 1, "iscrowd": 0} for number, row in enumerate(true, 1)],
    }
    truth.createIndex()
    found = [
        row
        for n, o in enumerate(outcomes)
        for row in listed(n, o.guesses.xyxy, o.guesses.class_id, o.guesses.confidence)
    ]
    run = COCOeval(truth, truth.loadRes(found), "bbox")
    run.evaluate(), run.accumulate(), run.summarize()
    ours = score(outcomes, NAMES, detector.thresholds)
    assert (ours.map50_95, ours.map50) == pytest.approx(tuple(run.stats[:2]), abs=1e-4) and ours.map50_95 > 0.1


def saved(path, model):
    torch.save({"model": model, "train_args": {"imgsz": 96}}, path)
    return path


@pytest.mark.parametrize("layout", ["yolov5n", "yolov8n", "yolov9t", "yolov10n", "yolo11n", "yolo26n"])
def test_stock_checkpoints_import(layout, tmp_path):
    with quiet():
        model = tasks.DetectionModel(f"{layout}.yaml", nc=3, verbose=False)
    network, imgsz = checkpoint.from_checkpoint(saved(tmp_path / "model.pt", model))
    assert (network.names, imgsz) == (["0", "1", "2"], 96)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_what_a_round_cannot_tune_is_refused_and_no_pickle_runs(tmp_path):
    with quiet():
        segmenter = tasks.SegmentationModel("yolo11n-seg.yaml", nc=3, verbose=False)
    with pytest.raises(InputError, match="Segment"):
        checkpoint.from_checkpoint(saved(tmp_path / "seg.pt", segmenter))
    with pytest.raises(InputError, match="damaged, or holds more"):
        checkpoint.from_checkpoint(saved(tmp_path / "bad.pt", Payload(tmp_path / "ran")))
    assert not (tmp_path / "ran").exists()


def test_a_failed_download_names_the_way_out():
    with pytest.raises(InputError, match="--from-scratch"):
        checkpoint.download_pretrained(named("yolo11-n"), "http://127.0.0.1:9")


def test_importing_the_libraries_changes_nothing_and_reaches_nobody():
    script = """
import os, sys, cv2, torch, PIL.Image
before = dict(os.environ), torch.save, PIL.Image.open, torch.get_num_threads()
reached = []
sys.addaudithook(lambda event, details: event in ("socket.connect", "socket.getaddrinfo") and reached.append(details))
import vendsight.trainer.models.stock
assert before == (dict(os.environ), torch.save, PIL.Image.open, torch.get_num_threads())
import vendsight.core.backends.choice as choice
[choice._runtime(name) for name in choice.KINDS]
assert not reached and "openvino_telemetry" not in sys.modules, reached
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
