"""SiLU as a hard swish fitted to each channel. Its exponential is a fifth of an INT8 network's time on a CPU.

Errors add up with depth, so only the first two layers, the largest, are changed. With more, scores on scenes unlike the
calibration pictures move clearly further than rounding to INT8 moves them.
"""

import re
from collections.abc import Sequence
from itertools import product

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from vendsight.core.arrays import Array, Image

_LAYERS = 2
_VALUES = 2000  # of each channel
_GAINS, _SHIFTS = (0.9, 1, 1.1, 1.2, 1.3, 1.45), (-0.3, -0.15, 0, 0.1, 0.2, 0.3, 0.45)


def cheapen(model: onnx.ModelProto, inputs: Sequence[Image]) -> None:
    """Conv, Sigmoid, Mul becomes Conv, HardSwish, Mul, Add, which OpenVINO runs as one layer."""
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    silus = [
        (conv, sigmoid, mul)
        for conv, sigmoid, mul in zip(graph.node, graph.node[1:], graph.node[2:], strict=False)
        if (conv.op_type, sigmoid.op_type, mul.op_type) == ("Conv", "Sigmoid", "Mul")
        and list(mul.input) == [conv.output[0], sigmoid.output[0]]
        and sum(name in constants for name in conv.input) == 2
        and (layer := re.search(r"/model\.(\d+)/", conv.name))
        and int(layer[1]) < _LAYERS
    ]
    if not silus:
        return
    samples = _sample(model, [conv.output[0] for conv, *_ in silus], inputs)
    for (conv, sigmoid, mul), values in zip(silus, samples, strict=True):
        gain, shift, scale, offset = _fit(values)
        weight, bias = (numpy_helper.to_array(constants[name]) for name in conv.input[1:])
        name, inner = conv.name, f"{conv.name}/scaled"
        fitted = {
            f"{name}/weight": weight * gain[:, None, None, None],
            f"{name}/bias": bias * gain + shift,
            f"{name}/scale": scale[None, :, None, None],
            f"{name}/offset": offset[None, :, None, None],
        }
        graph.initializer.extend(numpy_helper.from_array(array, key) for key, array in fitted.items())
        conv.input[1:] = f"{name}/weight", f"{name}/bias"
        sigmoid.op_type = "HardSwish"
        scaling = helper.make_node("Mul", [sigmoid.output[0], f"{name}/scale"], [inner], inner)
        graph.node.insert(list(graph.node).index(mul), scaling)
        mul.op_type, mul.input[:] = "Add", [inner, f"{name}/offset"]
    used = {name for node in graph.node for name in node.input}
    for name in constants.keys() - used:
        graph.initializer.remove(constants[name])


def _sample(model: onnx.ModelProto, names: list[str], inputs: Sequence[Image]) -> list[Array]:
    """For each of these tensors, (channels, values) drawn from all the inputs."""
    tapped, rng = onnx.ModelProto(), np.random.default_rng(0)
    tapped.CopyFrom(model)
    tapped.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(tapped.SerializeToString(), providers=["CPUExecutionProvider"])
    drawn = [
        [
            rng.choice(maps.reshape(maps.shape[1], -1), -(-_VALUES // len(inputs)), axis=1)
            for maps in session.run(names, {"image": image[None]})
        ]
        for image in inputs
    ]
    return [np.hstack(parts) for parts in zip(*drawn, strict=True)]


def _fit(values: Array) -> Array:
    """For each channel, the four numbers that bring `hardswish(gain x + shift) scale + offset` nearest to SiLU."""
    wanted = values * (1 + np.tanh(values / 2)) / 2
    least, best = np.full(len(values), np.inf), np.zeros((4, len(values)), np.float32)
    for gain, shift in product(_GAINS, _SHIFTS):
        got = (moved := gain * values + shift) * np.clip(moved / 6 + 0.5, 0, 1)
        # The prior keeps a channel that hardly varied here right for larger values too.
        covariance = ((got - got.mean(axis=1, keepdims=True)) * wanted).mean(axis=1)
        scale = (covariance + 1e-3 / gain) / (got.var(axis=1) + 1e-3)
        residue = wanted - scale[:, None] * got
        better = residue.var(axis=1) < least
        least[better] = residue.var(axis=1)[better]
        best[:, better] = np.stack(np.broadcast_arrays(gain, shift, scale, residue.mean(axis=1)))[:, better]
    return best
