"""The generator on the CPU, through OpenVINO, which is several times as fast there as PyTorch."""

import sys
import threading
from typing import Any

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


def _node(step: Step, inputs: list[Any], tensors: dict[str, Floats]) -> Any:
    def convolved(kernel: Floats, bias: Floats, stride: int) -> Any:
        padding = [step.padding] * 2
        node = ops.convolution(inputs[0], ops.constant(kernel), [stride] * 2, padding, padding, [1, 1])
        return ops.add(node, ops.constant(bias.reshape(1, -1, 1, 1)))

    def tensor(name: str) -> Floats:
        return tensors[f"{step.name}.{name}"]

    match step.operation:
        case "convolve":
            gain = tensor("1.weight") / np.sqrt(tensor("1.running_var") + np.float32(BATCH_NORM_EPSILON))
            bias = tensor("1.bias") - gain * tensor("1.running_mean")
            return ops.relu(convolved(tensor("0.weight") * gain[:, None, None, None], bias, step.stride))
        case "head":
            probabilities = ops.sigmoid(convolved(tensor("0.weight"), tensor("0.bias"), 1))
            levels = ops.multiply(probabilities, np.float32(255))
            return ops.convert(ops.add(levels, np.float32(0.5)), "u8")
        case "join":
            return ops.concat(inputs, 1)
        case "pool":
            return ops.max_pool(inputs[0], [2, 2], [1, 1], [0, 0], [0, 0], [2, 2]).output(0)
        case "upsample":
            return ops.interpolate(inputs[0], np.array([2, 2], np.float32), "linear_onnx", "scales", axes=[2, 3])


class CpuRuntime:
    """`callers` threads may call it at once, and share `cores` between them."""

    def __init__(self, weights: Weights, *, callers: int, cores: int, float32: bool) -> None:
        image = ops.parameter([1, -1, -1, 3], np.uint8)
        planes = ops.transpose(ops.convert(image, "f32"), np.array([0, 3, 1, 2]))
        nodes = {IMAGE: ops.add(ops.multiply(planes, np.float32(1 / 127.5)), np.float32(-1))}
        steps = generator_steps(weights.preset)
        for step in steps:
            nodes[step.name] = _node(step, [nodes[name] for name in step.inputs], weights.tensors)
        options: dict[str, Any] = {"NUM_STREAMS": callers, "INFERENCE_NUM_THREADS": cores, "ENABLE_CPU_PINNING": False}
        if float32:
            options["INFERENCE_PRECISION_HINT"] = "f32"
        self._model = openvino.Core().compile_model(openvino.Model([nodes[steps[-1].name]], [image]), "CPU", options)
        self._unfold = steps[-1].stride
        self._local = threading.local()

    def __call__(self, pixels: Rgb) -> Rgb:
        if not hasattr(self._local, "request"):
            self._local.request = self._model.create_infer_request()
        folded = self._local.request.infer([pixels[None]], share_inputs=True, share_outputs=True)[0][0]
        scale, (_, height, width) = self._unfold, folded.shape
        folded = folded.reshape(-1, scale, scale, height, width)
        maps = np.empty((len(folded), height * scale, width * scale), np.uint8)
        for row, column in np.ndindex(scale, scale):
            maps[:, row::scale, column::scale] = folded[:, row, column]
        return maps
