"""Red cells as the ruler of a photograph that states no pixel size."""

import cv2
import numpy as np

from trephine_models.leukocytes.pixels import (
    Rgb,
    blur,
    depth,
    glass_colour,
    optical_density,
    purple,
    shrink,
)

RED_CELL_UM = 7.0
"""The width of the largest circle inside a typical red cell on a smear."""

_RING = np.exp(2j * np.pi * np.arange(24) / 24)


def red_cell_width(image: Rgb) -> float | None:
    """The typical red cell's width in pixels, or None if the image shows too few that lie free."""
    side = max(image.shape[:2])
    factor = min(1.0, float(np.clip(side / 2.5, 144, 1400)) / side)
    small = shrink(image, factor)
    density = blur(optical_density(small, glass_colour(small)), 0.7)
    green, stain = density[..., 1], purple(density)
    red = (green > 0.08) & (stain < 0.9 * green)
    if red.mean() < 0.01:
        return None
    covered = green > 0.5 * np.median(green[red])
    solid = covered.astype(np.uint8)
    outlines, nesting = cv2.findContours(solid, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    for number, gap in enumerate(outlines):
        # A central pallor is round; the glass between touching cells has corners.
        if nesting[0, number, 3] >= 0 and 4 * np.pi * cv2.contourArea(gap) >= 0.55 * cv2.arcLength(gap, True) ** 2:
            cv2.drawContours(solid, [gap], -1, (1,), cv2.FILLED)
    radius = depth(np.pad(solid, 1) > 0)[1:-1, 1:-1]
    whole = radius < depth(np.pad(np.ones_like(covered), 1))[1:-1, 1:-1] - 1  # The image's edge makes cells look small.
    ys, xs = np.nonzero((radius >= cv2.dilate(radius, np.ones((7, 7), np.uint8))) & (radius >= 3) & whole)
    radii = radius[ys, xs]

    def share_of_ring(mask: np.ndarray, reach: float) -> np.ndarray:
        points = (xs + 1j * ys)[:, None] + reach * radii[:, None] * _RING
        rows = np.clip(points.imag.round().astype(int), 0, len(mask) - 1)
        return mask[rows, np.clip(points.real.round().astype(int), 0, mask.shape[1] - 1)].mean(axis=1)

    free = np.sort(radii[(share_of_ring(solid, 1.35) < 0.5) & (share_of_ring(red, 0.75) > 0.7)])
    # In a tight crop, scraps of red cells or the white cell itself would pass for a few of them.
    if len(free) < 2 or np.pi * (free**2).sum() < 0.05 * covered.sum():
        return None
    # Weighting by area keeps fragments and unfilled rings from outvoting whole cells.
    width = 2 * float(free[np.searchsorted(np.cumsum(free**2), (free**2).sum() / 2)]) / factor
    return width if width < side / 3 else None
