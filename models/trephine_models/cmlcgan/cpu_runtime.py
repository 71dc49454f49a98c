"""The generator on the CPU, through OpenVINO, which is several times as fast there as PyTorch."""

import sys
import threading
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from trephine_models.cmlcgan.architecture import BATCH_NORM_EPSILON, IMAGE, Step, generator_steps
from trephine_models.cmlcgan.weights import Weights
from trephine_models.stains import Floats, Rgb

# OpenVINO's model converter reports each import to its makers over the network. It is optional, so keep it out.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
try:
    import openvino
    from openvino import opset13 as ops
finally:
    del sys.modules["openvino.tools.ovc"]

_Parts = list[Any]
"""Nodes whose channels together are one step's output. Really joining them would take a third of the time."""


def _convolved(step: Step, parts: _Parts, kernel: Floats, bias: Floats, stride: int) -> Any:
    total, first, padding = None, 0, [step.padding] * 2
    for part in parts:
        channels = part.get_partial_shape()[1].get_length()
        own = ops.constant(np.ascontiguousarray(kernel[:, first : first + channels]))
        node = ops.convolution(part, own, [stride] * 2, padding, padding, [1, 1])
        total = ops.add(node, ops.constant(bias.reshape(1, -1, 1, 1)) if total is None else total)
        first += channels
    return total


def _build(step: Step, parts: _Parts, tensors: dict[str, Floats]) -> _Parts:
    def tensor(name: str) -> Floats:
        return tensors[f"{step.name}.{name}"]

    match step.operation:
        case "convolve":
            gain = tensor("1.weight") / np.sqrt(tensor("1.running_var") + np.float32(BATCH_NORM_EPSILON))
            bias = tensor("1.bias") - gain * tensor("1.running_mean")
            nodes = [
                ops.relu(_convolved(step, parts, tensor("0.weight") * gain[:, None, None, None], bias, step.stride))
            ]
        case "head":
            # With the maps as the innermost axis, unfolding moves runs of bytes and not single ones.
            order = np.arange(step.channels).reshape(-1, step.stride**2).T.ravel()
            logits = _convolved(step, parts, tensor("0.weight")[order], tensor("0.bias")[order], 1)
            nodes = [ops.transpose(ops.sigmoid(logits), np.array([0, 2, 3, 1]))]
        case "join":
            return parts
        case "pool":
            nodes = [ops.max_pool(part, [2, 2], [1, 1], [0, 0], [0, 0], [2, 2]) for part in parts]
        case "upsample":
            nodes = [
                ops.interpolate(part, np.full(2, 2, np.float32), "linear_onnx", "scales", axes=[2, 3]) for part in parts
            ]
    return [node.output(0) for node in nodes]


class CpuRuntime:
    """`callers` threads may call it at once, and share `cores` between them."""

    def __init__(self, weights: Weights, *, callers: int, cores: int, float32: bool) -> None:
        image = ops.parameter([1, -1, -1, 3], np.uint8)
        planes = ops.transpose(ops.convert(image, "f32"), np.array([0, 3, 1, 2]))
        built = {IMAGE: [ops.add(ops.multiply(planes, np.float32(1 / 127.5)), np.float32(-1)).output(0)]}
        steps = generator_steps(weights.preset)
        for step in steps:
            built[step.name] = _build(step, [part for name in step.inputs for part in built[name]], weights.tensors)
        options: dict[str, Any] = {"NUM_STREAMS": callers, "INFERENCE_NUM_THREADS": cores, "ENABLE_CPU_PINNING": False}
        if float32:
            options["INFERENCE_PRECISION_HINT"] = "f32"
        self._model = openvino.Core().compile_model(openvino.Model(built[steps[-1].name], [image]), "CPU", options)
        self._unfold = steps[-1].stride
        self._local = threading.local()

    def __call__(self, pixels: Rgb) -> Sequence[Any]:
        if not hasattr(self._local, "request"):
            self._local.request = self._model.create_infer_request()
        folded = self._local.request.infer([pixels[None]], share_inputs=True, share_outputs=True)[0][0]
        scale, (height, width, _) = self._unfold, folded.shape
        levels = cv2.convertScaleAbs(folded.reshape(height, -1), alpha=255).reshape(height, width, scale, -1)
        return cv2.split(np.ascontiguousarray(levels.swapaxes(1, 2)).reshape(height * scale, width * scale, -1))
