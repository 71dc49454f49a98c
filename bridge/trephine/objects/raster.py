"""Between masks and polygons. The first pixel spans 0 to 1."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

_SHIFT = 4


def polygons_of(mask: NDArray[np.bool_], corner: tuple[int, int] = (0, 0)) -> NDArray[np.object_]:
    """Valid polygons through the middles of the outermost pixels, and so half a pixel too small all round."""
    contours, links = cv2.findContours(
        np.ascontiguousarray(mask).view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE
    )
    shell = [index if parent < 0 else parent for index, parent in enumerate(links[0, :, 3])] if contours else []
    kept = [index for index, owner in enumerate(shell) if min(len(contours[index]), len(contours[owner])) >= 3]
    if not kept:
        return np.empty(0, object)
    kept.sort(key=lambda index: (shell[index], index != shell[index]))
    points = np.concatenate([contours[index][:, 0] for index in kept]) + np.add(corner, 0.5)
    rings = shapely.linearrings(points, indices=np.repeat(np.arange(len(kept)), [len(contours[i]) for i in kept]))
    polygons = shapely.polygons(rings, indices=np.unique(np.take(shell, kept), return_inverse=True)[1])
    # A traced ring may touch itself but never crosses, so this mends it exactly, and in a third of `make_valid`'s time.
    broken = ~shapely.is_valid(polygons)
    polygons[broken] = shapely.buffer(polygons[broken], 0)
    parts = shapely.get_parts(polygons)
    return parts[shapely.area(parts) > 0]


def smoothed(polygons: NDArray[np.object_]) -> NDArray[np.object_]:
    """Without the staircase, and with the half pixel that tracing through the middles of pixels leaves off."""
    # Where a ring starts decides how it is simplified, and tiling decides where it starts.
    plain = shapely.simplify(shapely.normalize(polygons), 0.72)
    return shapely.buffer(plain, 0.5, join_style="mitre", mitre_limit=1.3)


def rounded(polygons: NDArray[np.object_]) -> NDArray[np.object_]:
    """As `smoothed`, but with curves, for shapes whose perimeter is measured."""
    rings, owners = shapely.get_rings(shapely.segmentize(polygons, 1.42), return_index=True)
    if not len(rings):
        return np.empty(0, object)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    counts = shapely.get_num_coordinates(rings)
    first, distinct = (np.cumsum(counts) - counts)[ring], counts[ring] - 1
    before, after = (first + (np.arange(len(points)) - first + step) % distinct for step in (-1, 1))
    for _ in range(2):
        points = (2 * points + points[before] + points[after]) / 4
    shapes = shapely.polygons(shapely.linearrings(points, indices=ring), indices=owners)
    crossed = ~shapely.is_valid(shapes)
    shapes[crossed] = shapely.make_valid(shapes[crossed], method="structure", keep_collapsed=False)
    return shapely.simplify(shapely.normalize(shapely.buffer(shapes, 0.56, quad_segs=2)), 0.12)


def _rings(areas: Geometry | Sequence[Geometry] | NDArray[np.object_]) -> list[NDArray[np.int32]]:
    """In the fixed-point form that OpenCV draws."""
    rings = shapely.get_rings(shapely.get_parts(areas))
    points = np.rint((shapely.get_coordinates(rings) - 0.5) * 2**_SHIFT).astype(np.int32)
    return np.split(points, np.cumsum(shapely.get_num_coordinates(rings)))[:-1]


def paint(picture: NDArray[np.uint8], areas: NDArray[np.object_], colour: tuple[int, int, int]) -> None:
    """Fill areas that do not overlap, and every pixel that their outlines run through."""
    for first in range(0, len(areas), 64):
        cv2.fillPoly(picture, _rings(areas[first : first + 64]), colour, shift=_SHIFT)


def fill(canvas: NDArray[np.generic], area: Geometry, value: float) -> None:
    """Set the pixels whose middles lie in `area`."""
    if area.is_empty:
        return
    left, top, right, bottom = np.clip(np.add(np.floor(area.bounds), (0, 0, 1, 1)), 0, canvas.shape[1::-1] * 2).astype(
        int
    )
    if (right - left) * (bottom - top) > 40_000:
        # OpenCV is far quicker, and the extra half pixel that it fills all round is nothing to a large area.
        cv2.fillPoly(canvas, _rings(area), (value,), shift=_SHIFT)  # type: ignore[arg-type]
        return
    shapely.prepare(area)
    inside = shapely.intersects_xy(area, np.arange(left, right) + 0.5, np.arange(top, bottom)[:, None] + 0.5)
    canvas[top:bottom, left:right][inside] = value


def mask_of(area: Geometry, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    mask = np.zeros(shape, np.uint8)
    fill(mask, area, 1)
    return mask.view(bool)


def stroke(
    picture: NDArray[np.uint8],
    areas: Sequence[Geometry] | NDArray[np.object_],
    colour: tuple[int, int, int],
    width: int = 1,
    *,
    smooth: bool = True,
) -> None:
    cv2.polylines(picture, _rings(areas), True, colour, width, cv2.LINE_AA if smooth else cv2.LINE_8, _SHIFT)
