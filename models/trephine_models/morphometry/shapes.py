"""Shape measures of one outline, defined as QuPath's cell detection defines them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ring = NDArray[np.float64]
"""Vertices as (n, 2), the first repeated last."""


def circularity(area: NDArray[np.float64], perimeter: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.minimum(4 * np.pi * area / perimeter**2, 1)


def eccentricity(rings: Sequence[Ring]) -> float:
    """Of the ellipse with the same second moments. Outer rings run one way round and holes the other."""
    start = np.concatenate([ring[:-1] for ring in rings]) - rings[0][0]
    end = np.concatenate([ring[1:] for ring in rings]) - rings[0][0]
    # Each edge spans a triangle with the origin, whose moments have a closed form.
    areas, sums = (start[:, 0] * end[:, 1] - start[:, 1] * end[:, 0]) / 2, start + end
    shares = areas / areas.sum()
    centroid = shares @ sums / 3
    second = sum((points.T * shares) @ points for points in (start, end, sums)) / 12
    minor, major = np.linalg.eigvalsh(second - np.outer(centroid, centroid))
    return float(np.sqrt(max(1 - minor / major, 0)))


def calipers(hull: Ring) -> tuple[float, float]:
    """The greatest and the least width of a convex ring."""
    points = hull[:, 0] + 1j * hull[:, 1]
    offsets, edges = points[None, :-1] - points[:-1, None], np.diff(points)
    heights = np.abs((offsets * edges[:, None].conj()).imag).max(axis=1) / np.abs(edges)
    return float(np.abs(offsets).max()), float(heights.min())
