"""Dividing a region along its length."""

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from trephine.measurements.tally import inside

_GRID_POINTS = 20_000


class Axis:
    """The direction in which a region is longest, and how its area is spread along it. Lengths are in µm."""

    def __init__(self, region: Geometry, pixel_size_um: tuple[float, float]) -> None:
        left, top, right, bottom = region.bounds
        step = np.sqrt(max(region.area / _GRID_POINTS, (right - left) * (bottom - top) / (20 * _GRID_POINTS)))
        x, y = np.meshgrid(np.arange(left + step / 2, right, step), np.arange(top + step / 2, bottom, step))
        grid = np.c_[x.ravel(), y.ravel()]
        grid = np.vstack([grid[inside(region, grid)], shapely.get_coordinates(region.representative_point())])
        spread = np.cov((grid * pixel_size_um).T, bias=True)
        # A square has no long axis; the slight bias makes that x, whatever the rounding.
        direction = np.linalg.eigh(spread * [[1.01, 1], [1, 1]])[1][:, 1]
        self._direction = direction * np.sign(direction[np.abs(direction).argmax()]) * pixel_size_um
        self._positions = self.position(grid)
        self._area_um2 = region.area * pixel_size_um[0] * pixel_size_um[1]

    def position(self, points: NDArray[np.floating]) -> NDArray[np.float64]:
        """Of points on the slide."""
        return np.asarray(points[:, 0] * self._direction[0] + points[:, 1] * self._direction[1])

    def equal_areas(self, parts: int) -> NDArray[np.float64]:
        """The positions of the cuts."""
        return np.quantile(self._positions, np.arange(1, parts) / parts)

    def equal_lengths(self, about_um: float) -> NDArray[np.float64]:
        """The positions of the cuts."""
        first, last = self._positions.min(), self._positions.max()
        return np.linspace(first, last, max(round((last - first) / about_um), 1) + 1)[1:-1]

    def totals(
        self, cuts: NDArray[np.float64], points: NDArray[np.floating], amounts: NDArray[np.floating]
    ) -> NDArray[np.float64]:
        """The sum of the amounts at the points in each part."""
        return np.bincount(np.searchsorted(cuts, self.position(points)), amounts, len(cuts) + 1).astype(float)

    def areas_um2(self, cuts: NDArray[np.float64]) -> NDArray[np.float64]:
        counts = np.bincount(np.searchsorted(cuts, self._positions), minlength=len(cuts) + 1)
        return counts / counts.sum() * self._area_um2
