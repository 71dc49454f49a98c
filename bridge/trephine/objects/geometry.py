"""Making outlines that QuPath accepts."""

import numpy as np
import shapely
from shapely import Geometry, MultiPolygon, Polygon

DECIMALS = 2
"""QuPath keeps coordinates to 0.01 px."""
_GRID = 10.0**-DECIMALS


def snapped(geometry: Geometry) -> Geometry:
    """The same vertices on QuPath's grid, whether or not the outline is then valid."""
    return shapely.transform(geometry, lambda points: np.round(points, DECIMALS))


def valid_for_qupath(geometry: Geometry) -> Polygon | MultiPolygon:
    """The area of `geometry`, valid and on QuPath's grid; an empty polygon if it has none.

    QuPath rejects a whole file for one collection or one ring that crosses itself after it has been snapped. Both
    lobes of a figure of eight are kept, and so is an area that a ring circles twice.
    """
    area = _polygons_of(snapped(geometry))
    if area.is_valid:
        return area
    return _union([part if part.is_valid else _repaired(part) for part in _polygon_parts(area)])


def _repaired(polygon: Polygon) -> Geometry:
    """Not `make_valid`: one of its methods drops what a ring circles twice, and the other's result can be invalid."""
    shell, *holes = (_enclosed(shapely.get_coordinates(ring)) for ring in shapely.get_rings(polygon))
    return _polygons_of(shapely.difference(shell, _union(holes), grid_size=_GRID)) if holes else shell


def _enclosed(ring: np.ndarray) -> Geometry:
    """Of the faces into which a ring cuts the plane, those that it winds around."""
    lines = shapely.union_all(shapely.linestrings(ring), grid_size=_GRID)
    faces = shapely.get_parts(shapely.polygonize([lines]))
    (x0, y0), (x1, y1) = ring[:-1].T, ring[1:].T

    def winding(x: float, y: float) -> float:
        passing = np.flatnonzero((y0 <= y) != (y1 <= y))
        rise = y1[passing] - y0[passing]
        return np.sign(rise)[x0[passing] + (y - y0[passing]) / rise * (x1[passing] - x0[passing]) > x].sum()

    points = shapely.get_coordinates(shapely.point_on_surface(faces))
    return _union([face for face, point in zip(faces, points, strict=True) if winding(*point)])


def _union(areas: list[Geometry]) -> Polygon | MultiPolygon:
    return _polygons_of(snapped(shapely.union_all(areas, grid_size=_GRID)))


def _polygons_of(geometry: Geometry) -> Polygon | MultiPolygon:
    if isinstance(geometry, Polygon):
        return geometry
    parts = _polygon_parts(geometry)
    return MultiPolygon(parts) if len(parts) > 1 else next(iter(parts), Polygon())


def _polygon_parts(geometry: Geometry) -> list[Polygon]:
    if isinstance(geometry, Polygon):
        return [] if geometry.is_empty else [geometry]
    return [polygon for part in getattr(geometry, "geoms", ()) for polygon in _polygon_parts(part)]
