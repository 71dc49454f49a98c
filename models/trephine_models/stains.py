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

_STANDARD_NUCLEUS = np.array([0.58, 0.80, 0.42])
"""Optical density, as on the public marrow fields."""
_MOST_GAIN, _MOST_HUE = np.log(2), np.log(1.25)

_DENSITY = (-np.log10(np.maximum(np.arange(256), 1) / WHITE)).astype(np.float32)
_UNMIX = np.linalg.inv(STAINS).astype(np.float32)


def optical_density(pixels: Rgb) -> Floats:
    """Per channel, against white glass."""
    return np.asarray(cv2.LUT(pixels, _DENSITY), np.float32)


def from_density(density: Floats) -> Rgb:
    return np.clip(WHITE * np.exp(density * np.float32(-np.log(10))) + 0.5, 0, 255).astype(np.uint8)


def gains_to_standard(pixels: Rgb) -> Floats:
    """By how much to multiply each channel's density, so that the darkest nuclei get the standard colour."""
    density = optical_density(pixels).reshape(-1, 3)
    stained = density[density[:, 1] > max(0.15 * float(np.quantile(density[:, 1], 0.99)), 0.03)]
    if not len(stained):
        return np.ones(3, np.float32)
    darkest = stained[stained[:, 0] >= np.quantile(stained[:, 0], 0.93)].mean(axis=0)
    gains = np.log(_STANDARD_NUCLEUS / darkest.clip(0.01))
    # Where there are hardly any nuclei, the darkest thing is bone or a wall of fat. Hence the limits.
    strength, hue = np.clip(gains.mean(), -_MOST_GAIN, _MOST_GAIN), np.clip(gains - gains.mean(), -_MOST_HUE, _MOST_HUE)
    return np.asarray(np.exp(strength + hue), np.float32)


def with_gains(pixels: Rgb, gains: Floats) -> Rgb:
    return from_density(optical_density(pixels) * gains)


def haematoxylin(pixels: Rgb) -> Floats:
    return optical_density(pixels) @ _UNMIX[:, 0]
