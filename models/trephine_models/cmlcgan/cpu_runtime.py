"""The generator on the CPU, through OpenVINO, which is several times as fast there as PyTorch."""

import sys
from collections.abc import Sequence
from queue import SimpleQueue
from typing import Any

import numpy as np

from trephine_models.cmlcgan.architecture import IMAGE, Step, generator_steps
from trephine_models.cmlcgan.device import uses_integers
from trephine_models.cmlcgan.quantising import folded, levels_of, rounded
from trephine_models.cmlcgan.weights import Weights
from trephine_models.stains import Rgb

# OpenVINO's model converter reports each import to its makers over the network. It is optional, so keep it out.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
try:
    import openvino
    from openvino import opset13 as ops
finally:
    del sys.modules["openvino.tools.ovc"]

_Parts = list[Any]
"""Nodes whose channels together are one step's output."""


def _convolution(step: Step, source: Any, kernel: Any) -> Any:
    stride = 1 if step.operation == "head" else step.stride
    return ops.convolution(source.output(0), kernel, [stride] * 2, [step.padding] * 2, [step.padding] * 2, [1, 1])


def _as_levels(node: Any, ceiling: float = 255) -> Any:
    return ops.fake_quantize(node, np.float32(0), np.float32(ceiling), np.float32(0), np.float32(255), 256)


class _Float32:
    """Builds the graph of a generator."""

    def __init__(self, weights: Weights) -> None:
        self.tensors = weights.tensors

    def image(self, planes: Any) -> Any:
        return ops.add(ops.multiply(planes, np.float32(1 / 127.5)), np.float32(-1))

    def linear(self, step: Step, parts: _Parts) -> Any:
        """Part by part, as really joining them would take a third of the time."""
        kernel, bias = folded(step, self.tensors)
        total, first = ops.constant(bias.reshape(1, -1, 1, 1)), 0
        for part in parts:
            channels = part.get_output_partial_shape(0)[1].get_length()
            own = ops.constant(np.ascontiguousarray(kernel[:, first : first + channels]))
            total, first = ops.add(_convolution(step, part, own), total), first + channels
        return total

    def stored(self, node: Any) -> Any:
        return node

    def build(self, step: Step, parts: _Parts) -> _Parts:
        match step.operation:
            case "convolve":
                return [self.stored(ops.relu(self.linear(step, parts)))]
            case "head":
                return [ops.convert(_as_levels(ops.sigmoid(self.linear(step, parts)), ceiling=1), "u8")]
            case "join":
                return parts
            case "pool":
                return [ops.max_pool(part.output(0), [2, 2], [1, 1], [0, 0], [0, 0], [2, 2]) for part in parts]
            case "upsample":
                twice = np.full(2, 2, np.float32)
                return [self.stored(ops.interpolate(p, twice, "linear_onnx", "scales", axes=[2, 3])) for p in parts]


class _Int8(_Float32):
    """Every output is held as levels from 0 to 255."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.levels = levels_of(weights)

    def image(self, planes: Any) -> Any:
        return _as_levels(planes)

    def linear(self, step: Step, parts: _Parts) -> Any:
        whole, scale, bias = rounded(step, self.tensors, self.levels[step.inputs[0]])
        if step.operation == "convolve":
            unit = self.levels[step.name].unit
            scale, bias = scale / unit[:, None, None, None], bias / unit
        weights = ops.multiply(ops.convert(ops.constant(whole), "f32"), ops.constant(scale))
        return ops.add(_convolution(step, parts[0], weights), ops.constant(bias.reshape(1, -1, 1, 1)))

    def stored(self, node: Any) -> Any:
        return _as_levels(node)

    def build(self, step: Step, parts: _Parts) -> _Parts:
        if step.operation == "join":
            return [ops.concat([part.output(0) for part in parts], 1)]
        return super().build(step, parts)


class CpuRuntime:
    """`callers` threads may call it at once, and share `cores` between them."""

    def __init__(self, weights: Weights, *, callers: int, cores: int, float32: bool) -> None:
        integers = uses_integers("cpu", float32=float32)
        graph = (_Int8 if integers else _Float32)(weights)
        image = ops.parameter([1, -1, -1, 3], np.uint8)
        built = {IMAGE: [graph.image(ops.transpose(ops.convert(image, "f32"), np.array([0, 3, 1, 2])))]}
        steps = generator_steps(weights.preset)
        for step in steps:
            built[step.name] = graph.build(step, [part for name in step.inputs for part in built[name]])
        options: dict[str, Any] = {"NUM_STREAMS": callers, "INFERENCE_NUM_THREADS": cores, "ENABLE_CPU_PINNING": False}
        if float32 or integers:
            options["INFERENCE_PRECISION_HINT"] = "f32"
        model = openvino.Core().compile_model(openvino.Model(built[steps[-1].name], [image]), "CPU", options)
        self._unfold = steps[-1].stride
        # Making a request later would wait for whatever tile is running.
        self._idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(callers):
            self._idle.put(model.create_infer_request())

    def __call__(self, pixels: Rgb) -> Sequence[Any]:
        request = self._idle.get()
        try:
            return self._unfolded(request.infer([pixels[None]], share_inputs=True, share_outputs=True)[0][0])
        finally:
            self._idle.put(request)

    def _unfolded(self, levels: Any) -> Sequence[Any]:
        scale, (_, height, width) = self._unfold, levels.shape
        planes = levels.reshape(-1, scale, scale, height, width)
        maps = np.empty((len(planes), height * scale, width * scale), np.uint8)
        for row, column in np.ndindex(scale, scale):
            maps[:, row::scale, column::scale] = planes[:, row, column]
        return list(maps)
