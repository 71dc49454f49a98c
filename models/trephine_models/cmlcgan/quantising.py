"""The generator's convolutions with batch normalisation folded in, and the same in 8-bit integers."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trephine_models.cmlcgan.architecture import BATCH_NORM_EPSILON, Step
from trephine_models.stains import Floats

CEILING_DEVIATIONS = 8
MAX_WEIGHT = 64
"""Without VNNI, a processor sums two products of 255 and a weight in 16 bits. Larger weights would overflow."""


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
    """The kernel and bias of a `convolve` step, up to its ReLU."""
    kernel, gain, shift, mean, variance = (
        tensors[f"{step.name}.{name}"] for name in ("0.weight", "1.weight", "1.bias", "1.running_mean", "1.running_var")
    )
    gain = gain / np.sqrt(variance + np.float32(BATCH_NORM_EPSILON))
    return kernel * gain[:, None, None, None], shift - gain * mean


def rounded(kernel: Floats, bias: Floats, levels: Levels) -> tuple[NDArray[np.int8], Floats, Floats]:
    """A whole-number kernel that takes levels, each output's scale, and a bias that makes up for the rounding."""
    bias = bias + kernel.sum(axis=(2, 3)) @ levels.zero
    kernel = kernel * levels.unit[:, None, None]
    scale = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True) / MAX_WEIGHT + np.float32(1e-20)
    # Neighbouring pixels are alike, so each weight's rounding error is passed on to the next of its channel.
    totals = np.rint(np.cumsum((kernel / scale).reshape(*kernel.shape[:2], -1), axis=2))
    whole = np.clip(np.diff(totals, prepend=0), -MAX_WEIGHT, MAX_WEIGHT).reshape(kernel.shape)
    bias = bias + (kernel - whole * scale).sum(axis=(2, 3)) @ levels.mean
    return whole.astype(np.int8), scale, bias.astype(np.float32)
