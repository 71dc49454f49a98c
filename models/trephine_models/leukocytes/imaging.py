"""A cell as another stain batch, camera or lens might have shown it."""

from dataclasses import replace

import cv2
import numpy as np

from trephine_models.leukocytes.pixels import FLARE, WHITE, blur, optical_density, resized, shrink
from trephine_models.leukocytes.segmentation import Cell, nucleus_of


def altered(cell: Cell, random: np.random.Generator) -> Cell:
    """The cell with a random stain strength, hue, focus, resolution and compression."""
    grey = cell.density.mean(axis=2, keepdims=True)
    saturation, strength = np.exp(random.normal((0, -0.1), (0.2, 0.25)))
    density = strength * (grey + saturation * (cell.density - grey)) @ (np.eye(3) + random.normal(0, 0.07, (3, 3)))
    light = blur(((WHITE + FLARE) * np.exp(-density) - FLARE).astype(np.float32), random.uniform(0.2, 1.5))
    small = shrink(np.clip(light, 0, 255).round().astype(np.uint8), random.uniform(0.4, 1.0))
    _, jpeg = cv2.imencode(".jpg", small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(80, 100))])
    pixels = resized(np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8)[..., ::-1], *cell.body.shape)
    density = optical_density(pixels, np.full(3, WHITE, np.float32))
    nucleus = nucleus_of(density, cell.body)
    return replace(cell, pixels=pixels, density=density, nucleus=nucleus if nucleus.any() else cell.nucleus)
