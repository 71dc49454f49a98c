"""The generator's convolutions with batch normalisation folded in, and the same in 8-bit integers."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from trephine_models.cmlcgan.architecture import BATCH_NORM_EPSILON, IMAGE, Step, generator_steps
from trephine_models.cmlcgan.weights import Weights
from trephine_models.stains import Floats

CEILING_DEVIATIONS = 8
MAX_WEIGHT, MAX_IMAGE_WEIGHT = 127, 64
"""Without VNNI, a processor caps the sum of two products at 16 bits. Pixels would reach that cap with larger weights.
Other outputs stay under half their ceiling, but for about one in 10,000."""


@dataclass(frozen=True)
class Levels:
    """What the 256 levels of an output stand for, per channel."""

    unit: Floats
    mean: Floats
    """In levels."""
    zero: Floats
    """The value of level 0."""

    @classmethod
    def of_image(cls) -> "Levels":
        return cls(*np.array([[1 / 127.5] * 3, [180] * 3, [-1] * 3], np.float32))

    @classmethod
    def after(cls, step: Step, tensors: dict[str, Floats]) -> "Levels":
        """Batch normalisation states each channel's mean and deviation, so no images are needed for calibration."""
        mean, deviation = tensors[f"{step.name}.1.bias"], np.abs(tensors[f"{step.name}.1.weight"]) + np.float32(1e-6)
        unit = np.maximum(mean + CEILING_DEVIATIONS * deviation, deviation) / 255
        # A soft ramp is close to the mean of a normal variable's positive part.
        positive = 0.575 * deviation * np.logaddexp(0, mean / (0.575 * deviation))
        return cls(unit, positive / unit, np.zeros_like(unit))

    @classmethod
    def joined(cls, parts: list["Levels"]) -> "Levels":
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("unit", "mean", "zero")))


def folded(step: Step, tensors: dict[str, Floats]) -> tuple[Floats, Floats]:
    """The kernel and bias of a step, up to its ReLU or its logits."""
    if step.operation == "head":
        return tensors[f"{step.name}.0.weight"], tensors[f"{step.name}.0.bias"]
    kernel, gain, shift, mean, variance = (
        tensors[f"{step.name}.{name}"] for name in ("0.weight", "1.weight", "1.bias", "1.running_mean", "1.running_var")
    )
    gain = gain / np.sqrt(variance + np.float32(BATCH_NORM_EPSILON))
    return kernel * gain[:, None, None, None], shift - gain * mean


def levels_of(weights: Weights) -> dict[str, Levels]:
    """Of the image and of each step's output."""
    levels = {IMAGE: Levels.of_image()}
    for step in generator_steps(weights.preset):
        if step.operation == "convolve":
            levels[step.name] = Levels.after(step, weights.tensors)
        elif step.operation != "head":
            levels[step.name] = Levels.joined([levels[name] for name in step.inputs])
    return levels


def rounded(step: Step, tensors: dict[str, Floats], levels: Levels) -> tuple[NDArray[np.int8], Floats, Floats]:
    """A whole-number kernel that takes `levels`, each output's scale, and a bias that makes up for the rounding."""
    kernel, bias = folded(step, tensors)
    bias = bias + kernel.sum(axis=(2, 3)) @ levels.zero
    kernel = kernel * levels.unit[:, None, None]
    most = MAX_IMAGE_WEIGHT if step.inputs == (IMAGE,) else MAX_WEIGHT
    scale = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True) / most + np.float32(1e-20)
    # Neighbouring pixels are alike, so each weight's rounding error is passed on to the next of its channel.
    totals = np.rint(np.cumsum((kernel / scale).reshape(*kernel.shape[:2], -1), axis=2))
    whole = np.clip(np.diff(totals, prepend=0), -most, most).reshape(kernel.shape)
    bias = bias + (kernel - whole * scale).sum(axis=(2, 3)) @ levels.mean
    return whole.astype(np.int8), scale, bias.astype(np.float32)


def with_rounded_kernels(weights: Weights) -> Weights:
    """The integers' kernels as floats. Rounding them shifts counts; the arithmetic after that hardly does."""
    tensors, levels = dict(weights.tensors), levels_of(weights)
    for step in generator_steps(weights.preset):
        if step.operation in ("convolve", "head"):
            source = levels[step.inputs[0]]
            whole, scale, bias = rounded(step, weights.tensors, source)
            kernel = whole * scale / source.unit[:, None, None]
            bias -= kernel.sum(axis=(2, 3)) @ source.zero
            own = {"0.weight": kernel, "0.bias" if step.operation == "head" else "1.bias": bias}
            if step.operation == "convolve":
                ones = np.ones_like(bias)
                own |= {"1.weight": ones, "1.running_mean": 0 * ones, "1.running_var": ones - BATCH_NORM_EPSILON}
            tensors |= {f"{step.name}.{name}": value for name, value in own.items()}
    return replace(weights, tensors=tensors)
