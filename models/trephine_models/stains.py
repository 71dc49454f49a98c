"""Haematoxylin and eosin as optical densities."""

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

LEVELS = np.arange(256, dtype=np.uint8).repeat(3).reshape(256, 1, 3)
"""The look-up table that changes nothing."""

_DENSITY = (-np.log10(np.maximum(np.arange(256), 1) / WHITE)).astype(np.float32)
_UNMIX = np.linalg.inv(STAINS).astype(np.float32)


def optical_density(pixels: Rgb) -> Floats:
    """Per channel, against white glass."""
    return np.asarray(cv2.LUT(pixels, _DENSITY), np.float32)


def from_density(density: Floats) -> Rgb:
    return np.clip(WHITE * np.exp(density * np.float32(-np.log(10))) + 0.5, 0, 255).astype(np.uint8)


def standard_table(pixels: Rgb) -> Rgb:
    """A look-up table that gives the darkest nuclei the standard colour, and typical cytoplasm the standard depth."""
    density = optical_density(pixels).reshape(-1, 3)
    stained = density[density[:, 1] > max(0.15 * float(np.quantile(density[:, 1], 0.99)), 0.03)]
    if not len(stained):
        return LEVELS
    red, (low, high, top) = stained[:, 0], np.quantile(stained[:, 0], (0.2, 0.6, 0.93))
    pale, nucleus = stained[(red >= low) & (red <= high)], stained[red >= top].mean(axis=0).clip(0.01)
    logs = np.log(_STANDARD_NUCLEUS / nucleus)
    # Where there are hardly any nuclei, the darkest thing is bone or a wall of fat. Hence the limits.
    gains = np.exp(np.clip(logs.mean(), -_MOST_GAIN, _MOST_GAIN) + np.clip(logs - logs.mean(), -_MOST_HUE, _MOST_HUE))
    cytoplasm = np.clip(pale.mean(axis=0) if len(pale) else 0, 0.05 * nucleus, 0.6 * nucleus)
    depth = np.clip(_STANDARD_CYTOPLASM / (cytoplasm[1] * gains[1]), 1 / _MOST_CONTRAST, _MOST_CONTRAST)
    shifts = [np.interp(_DENSITY, (0, c, n), (0, (depth - 1) * c, 0)) for c, n in zip(cytoplasm, nucleus, strict=True)]
    return from_density((optical_density(LEVELS) + np.transpose(shifts)[:, None]) * gains)


def looked_up(pixels: Rgb, table: Rgb) -> Rgb:
    return np.asarray(cv2.LUT(pixels, table), np.uint8)


def haematoxylin(pixels: Rgb) -> Floats:
    return optical_density(pixels) @ _UNMIX[:, 0]
