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

_DENSITY = (-np.log10(np.maximum(np.arange(256), 1) / WHITE)).astype(np.float32)
_UNMIX = np.linalg.inv(STAINS).astype(np.float32)


def optical_density(pixels: Rgb) -> Floats:
    """Per channel, against white glass."""
    return np.asarray(cv2.LUT(pixels, _DENSITY), np.float32)


def from_density(density: Floats) -> Rgb:
    return np.clip(WHITE * np.exp(density * np.float32(-np.log(10))) + 0.5, 0, 255).astype(np.uint8)


def haematoxylin(pixels: Rgb) -> Floats:
    return optical_density(pixels) @ _UNMIX[:, 0]
