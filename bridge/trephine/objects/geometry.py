"""Making outlines that QuPath accepts."""

import numpy as np
import shapely
from shapely import Geometry, MultiPolygon, Polygon

DECIMALS = 2
"""QuPath keeps coordinates to 0.01 px."""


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
    repaired = shapely.make_valid(area, method="structure", keep_collapsed=False)
    # Repair adds vertices at the crossings. GEOS snaps those validly; then it must forget the grid, or it would round
    # the result of every later operation too.
    return _polygons_of(snapped(shapely.set_precision(shapely.set_precision(repaired, 10.0**-DECIMALS), 0)))


def _polygons_of(geometry: Geometry) -> Polygon | MultiPolygon:
    if isinstance(geometry, Polygon):
        return geometry
    parts = _polygon_parts(geometry)
    return MultiPolygon(parts) if len(parts) > 1 else next(iter(parts), Polygon())


def _polygon_parts(geometry: Geometry) -> list[Polygon]:
    if isinstance(geometry, Polygon):
        return [] if geometry.is_empty else [geometry]
    return [polygon for part in getattr(geometry, "geoms", ()) for polygon in _polygon_parts(part)]
