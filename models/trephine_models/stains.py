"""Haematoxylin and eosin as optical densities."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

Rgb = NDArray[np.uint8]
Floats = NDArray[np.float32]

WHITE = 240.0
"""The brightness of bare glass in the images that the network sees."""

STAINS = np.array([[0.651, 0.701, 0.290], [0.216, 0.801, 0.558], [0.316, -0.598, 0.737]], np.float32)
"""Unit vectors in RGB optical density: QuPath's default haematoxylin and eosin, and what is at right angles to both."""

_STANDARD_NUCLEUS, _STANDARD_CYTOPLASM = np.array([0.58, 0.80, 0.42]), 0.27
"""Optical density as on the public marrow fields: of each channel, and of green."""
_MOST_GAIN, _MOST_HUE, _MOST_CONTRAST = np.log(2), np.log(1.25), 1.35
_STANDARD_BALANCE, _MOST_REBALANCING = 0.31, 2.5
"""The eosin in cytoplasm over the haematoxylin in nuclei, and by how many times it may be changed."""
_STEPS_PER_DENSITY, _BAND_PX = 4096, 1 << 17

LEVELS = np.arange(256, dtype=np.uint8).repeat(3).reshape(256, 1, 3)
"""The look-up table that changes nothing."""

_DENSITY = (-np.log10(np.maximum(np.arange(256), 1) / WHITE)).astype(np.float32)
_UNMIX = np.linalg.inv(STAINS).astype(np.float32)


def optical_density(pixels: Rgb) -> Floats:
    """Per channel, against white glass."""
    return np.asarray(cv2.LUT(pixels, _DENSITY), np.float32)


def from_density(density: Floats) -> Rgb:
    return np.clip(WHITE * np.exp(density * np.float32(-np.log(10))) + 0.5, 0, 255).astype(np.uint8)


def stain_mixing(haematoxylin: float, eosin: float) -> Floats:
    """What to multiply optical densities by, on the right, for so many times as much of each stain."""
    return np.asarray(_UNMIX @ (STAINS * [[haematoxylin], [eosin], [(haematoxylin + eosin) / 2]]), np.float32)


def standard_colouring(tissue: Rgb, balance: Rgb = LEVELS) -> Callable[[Rgb], Rgb]:
    """What gives standard colours to any pixels of the slide that `tissue` is from. `balance` whitens its glass."""
    density = optical_density(looked_up(tissue, balance))
    if not len(stained := _stained(density)):
        return lambda pixels: looked_up(pixels, balance)
    (_, eosin, _), (haematoxylin, _, _) = _cytoplasm_and_nucleus(stained @ _UNMIX).clip(0.001)
    change = np.sqrt(np.clip(eosin / haematoxylin / _STANDARD_BALANCE, 1 / _MOST_REBALANCING, _MOST_REBALANCING))
    mixing = stain_mixing(change, 1 / change)
    curves = _standard_curves(from_density(density @ mixing))
    # Densities from -1 up as 16-bit integers: the logarithm and its inverse are then look-ups.
    into = np.rint((optical_density(balance) + 1) * _STEPS_PER_DENSITY).astype(np.uint16)
    affine = np.c_[mixing.T, (1 - mixing.sum(axis=0)) * _STEPS_PER_DENSITY]
    densities = (np.arange(1 << 16) / _STEPS_PER_DENSITY - 1).astype(np.float32).repeat(3).reshape(-1, 1, 3)
    back = looked_up(from_density(densities), curves)

    def coloured(pixels: Rgb) -> Rgb:
        """In bands that stay in the processor's cache."""
        result, rows = np.empty(pixels.shape, np.uint8), max(_BAND_PX // pixels.shape[1], 1)
        for top in range(0, len(pixels), rows):
            cv2.LUT(cv2.transform(cv2.LUT(pixels[top : top + rows], into), affine), back, result[top : top + rows])
        return result

    return coloured


def _stained(density: Floats) -> Floats:
    green = density[..., 1]
    return density[green > max(0.15 * float(np.quantile(green, 0.99)), 0.03)]


def _cytoplasm_and_nucleus(stained: Floats) -> Floats:
    """The means of the pixels with little of the first component, and of those with the most."""
    first = stained[:, 0]
    low, high, top = np.quantile(first, (0.2, 0.6, 0.93), method="nearest")
    return np.stack([stained[(first >= low) & (first <= high)].mean(axis=0), stained[first >= top].mean(axis=0)])


def _standard_curves(pixels: Rgb) -> Rgb:
    """A look-up table that gives the darkest nuclei the standard colour, and typical cytoplasm the standard depth."""
    if not len(stained := _stained(optical_density(pixels))):
        return LEVELS
    pale, nucleus = _cytoplasm_and_nucleus(stained).clip(0.01)
    logs = np.log(_STANDARD_NUCLEUS / nucleus)
    # Where there are hardly any nuclei, the darkest thing is bone or a wall of fat. Hence the limits.
    gains = np.exp(np.clip(logs.mean(), -_MOST_GAIN, _MOST_GAIN) + np.clip(logs - logs.mean(), -_MOST_HUE, _MOST_HUE))
    cytoplasm = np.clip(pale, 0.05 * nucleus, 0.6 * nucleus)
    depth = np.clip(_STANDARD_CYTOPLASM / (cytoplasm[1] * gains[1]), 1 / _MOST_CONTRAST, _MOST_CONTRAST)
    shifts = [np.interp(_DENSITY, (0, c, n), (0, (depth - 1) * c, 0)) for c, n in zip(cytoplasm, nucleus, strict=True)]
    return from_density((optical_density(LEVELS) + np.transpose(shifts)[:, None]) * gains)


def looked_up(pixels: Rgb, table: Rgb) -> Rgb:
    return np.asarray(cv2.LUT(pixels, table), np.uint8)


def haematoxylin(pixels: Rgb) -> Floats:
    return optical_density(pixels) @ _UNMIX[:, 0]
