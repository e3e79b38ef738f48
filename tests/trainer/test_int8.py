import shutil

import numpy as np
import onnx
import onnxruntime
import pytest

from support.shelves import CHILLI, LIME, POP, WAFO, shelf
from vendsight.core.bundle import INT8_FILES, MODEL
from vendsight.core.decode import sigmoid
from vendsight.core.images import size_of
from vendsight.trainer.models.cheap_activations import cheapen
from vendsight.trainer.models.quantise import write_int8


def scores(model, image):
    outputs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"image": image[None]})
    return np.concatenate([sigmoid(logits).ravel() for logits in outputs[1::2]])


def test_cheap_activations_give_nearly_the_same_scores_on_a_picture_that_they_were_not_fitted_to(drawn, detector):
    pictures = [shelf(CHILLI, WAFO), shelf(POP, LIME), shelf(), shelf(WAFO, POP)]
    *known, unseen = (detector.letterbox(size_of(picture)).apply(picture) for picture in pictures)
    exact = scores(model := onnx.load(drawn.bundle / MODEL), unseen)
    cheapen(model, known)
    onnx.checker.check_model(model)
    assert sum(node.op_type == "HardSwish" for node in model.graph.node) == 2
    assert np.abs(scores(model, unseen) - exact)[exact > 0.25].mean() < 0.05


@pytest.mark.parametrize("name", INT8_FILES)
def test_no_weight_can_overflow_on_a_processor_without_vnni(drawn, detector, tmp_path, name):
    """There, each two products of a byte and a weight are summed in 16 bits."""
    shutil.copy(drawn.bundle / MODEL, tmp_path)
    picture = shelf(CHILLI, WAFO)
    write_int8(tmp_path, name, [detector.letterbox(size_of(picture)).apply(picture)], "plain")
    tensors = map(onnx.numpy_helper.to_array, onnx.load(tmp_path / name).graph.initializer)
    largest = max(np.abs(tensor.astype(int)).max() for tensor in tensors if tensor.dtype == np.int8)
    assert 2 * 255 * largest < 2**15
