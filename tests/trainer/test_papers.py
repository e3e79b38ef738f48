import cv2
import numpy as np
import pytest
import torch

from vendsight.trainer.models.architecture import named
from vendsight.trainer.models.cost import cost
from vendsight.trainer.models.network import Network
from vendsight.trainer.models.sampling import CARAFE
from vendsight.trainer.scenes import weak
from vendsight.trainer.training.iou import iou_loss

TWELVE = list("abcdefghijkl")


def test_wca_det_at_the_papers_scale():
    size = cost(Network(named("wca-det-paper"), TWELVE))
    assert size["parameters"] == pytest.approx(11.07e6, rel=0.01) and size["gflops"] == pytest.approx(27.3, rel=0.01)


@pytest.mark.parametrize(
    ("name", "layer", "parameters"),
    [("yolo11", 10, 1_455_616), ("yolo11-ema", 10, 82_432), ("yolo11-eca", 22, 2_365_443), ("wca-det", 10, 82_435)],
)
def test_table_1(name, layer, parameters):
    network = Network(named(f"{name}-paper"), TWELVE)
    blocks = [network.model[layer], *(block for key, block in network.after.items() if key == str(layer))]
    assert sum(parameter.numel() for block in blocks for parameter in block.parameters()) == parameters


def test_four_weak_classes_take_4800_images_to_7200():
    images = [np.array([class_id]) for class_id in range(12) for _ in range(400)]
    assert len(weak.entries(images, weak.multipliers(TWELVE, list("chbk")))) == 7200


def test_an_image_takes_its_largest_multiplier():
    assert weak.entries([np.array([0, 1, 2])], weak.multipliers(list("abc"), list("ba"))) == [(0, 0), (0, 1), (0, 2)]


def test_the_photometric_variants_follow_their_equations_and_repeat():
    grey = np.full((64, 64, 3), 100, np.uint8)
    assert (weak.vary(grey, 1, 0) == round((1.14 * 100 - 6) * 1.04)).all()
    second = weak.vary(grey, 2, 0)
    assert second.mean() == pytest.approx(102, abs=0.2) and second.std() == pytest.approx(3, abs=0.2)
    assert cv2.norm(second, weak.vary(grey, 2, 0)) == 0


@pytest.mark.parametrize(
    ("predicted", "true", "loss"),
    [
        ([0, 0, 10, 10], [0, 0, 10, 10], 0),
        ([0, 0, 10, 10], [1, 0, 11, 10], 0.186343),
        ([0, 0, 40, 10], [10, 0, 20, 40], 0.965332),
        ([0, 0, 10, 10], [20, 20, 30, 50], 1.382829),
    ],
)
def test_xiou(predicted, true, loss):
    assert iou_loss("xiou", torch.tensor([predicted]).double(), torch.tensor([true]).double()).item() == pytest.approx(
        loss, abs=2e-6
    )


@pytest.mark.parametrize("kind", ["giou", "diou", "ciou"])
def test_the_other_losses_match_torchvision(kind):
    from torchvision import ops

    corner = torch.rand(2, 50, 2, generator=(rng := torch.Generator().manual_seed(0))) * 20
    first, second = torch.cat([corner, corner + 1 + 20 * torch.rand(2, 50, 2, generator=rng)], 2)
    theirs = {
        "giou": ops.generalized_box_iou_loss,
        "diou": ops.distance_box_iou_loss,
        "ciou": ops.complete_box_iou_loss,
    }
    assert torch.allclose(iou_loss(kind, first, second), theirs[kind](first, second), atol=1e-4)


def test_carafe_matches_its_plain_definition():
    torch.manual_seed(0)
    block, x = CARAFE(8).eval(), torch.randn(2, 8, 3, 5)
    torch.nn.init.normal_(block.encode.weight)
    kernels = block.encode(block.compress(x)).reshape(2, 4, 1, 9, 3, 5).softmax(3)
    mixed = (kernels * torch.nn.functional.unfold(x, 3, padding=1).reshape(2, 1, 8, 9, 3, 5)).sum(3)
    assert torch.allclose(
        block(x), torch.nn.functional.pixel_shuffle(mixed.transpose(1, 2).flatten(1, 2), 2), atol=1e-5
    )
