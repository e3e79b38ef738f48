import numpy as np
import onnx
import onnxruntime

from support.shelves import CHILLI, LIME, POP, WAFO, shelf
from vendsight.core.bundle import MODEL
from vendsight.core.decode import sigmoid
from vendsight.core.images import size_of
from vendsight.trainer.models.cheap_activations import cheapen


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
