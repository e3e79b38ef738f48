"""INT8 forms of a bundle's model. The two runtimes want the rounding in different places, so each gets its own."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx
from onnxruntime import quantization

from vendsight.core.arrays import Image
from vendsight.core.bundle import INT8_ONNXRUNTIME, INT8_OPENVINO, MODEL
from vendsight.trainer.models.cheap_activations import cheapen

# Fastest first. `bold` also cheapens activations; `careful` leaves the first two layers and the last ones unrounded.
Manner = Literal["bold", "plain", "careful"]
MANNERS: dict[str, tuple[Manner, ...]] = {
    INT8_OPENVINO: ("bold", "plain", "careful"),
    INT8_ONNXRUNTIME: ("plain", "careful"),
}
_BETWEEN_CONVOLUTIONS = ["Sigmoid", "Mul", "Add", "Concat", "Split", "Slice", "MaxPool", "Resize"]


def write_int8(folder: Path, name: str, inputs: Sequence[Image], manner: Manner) -> None:
    model, careful = onnx.load(folder / MODEL), manner == "careful"
    if manner == "bold":
        cheapen(model, inputs)
    producers = {output: node for node in model.graph.node for output in node.output}
    last = [producers[producers[output.name].input[0]].name for output in model.graph.output]
    first = [node.name for node in model.graph.node if "/model.0/" in node.name or "/model.1/" in node.name]
    options: dict[str, Any] = {}
    if name == INT8_OPENVINO:  # it fuses each activation into its convolution, so only inputs are rounded
        kinds, kept = ["Conv"], last + first if careful else []
        options |= {"OpTypesToExcludeOutputQuantization": ["Conv"], "QuantizeBias": False}
        # It leaves a convolution in floating point if its input's zero point is 0. This costs only level 255.
        pixels = next(node for node in model.graph.node if node.op_type == "Conv").input[0]
        as_bytes = {"scale": np.array(1, np.float32), "zero_point": np.array(1, np.uint8)}
        options["TensorQuantOverrides"] = {} if careful else {pixels: [as_bytes]}
    else:  # ONNX Runtime is fast only if the layers between convolutions stay in integers too
        kinds = ["Conv", *_BETWEEN_CONVOLUTIONS]
        kept = last + first * careful
    with hushed():
        quantization.quantize_static(
            model,
            folder / name,
            _Inputs(inputs),
            op_types_to_quantize=kinds,
            nodes_to_exclude=kept,
            per_channel=True,
            reduce_range=True,  # with eight-bit weights, a processor without VNNI overflows
            activation_type=quantization.QuantType.QUInt8,
            extra_options=options,
        )


class _Inputs:
    def __init__(self, inputs: Sequence[Image]) -> None:
        self._left = iter(inputs)

    def get_next(self) -> dict[str, Image] | None:
        return next(({"image": image[None]} for image in self._left), None)


@contextmanager
def hushed() -> Iterator[None]:
    """The quantiser gives advice through the root logger."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
