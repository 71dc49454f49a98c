"""From the pixel outlines of whole large objects to smooth ones that pass the size and shape filters."""

import cv2
import numpy as np
import shapely
from shapely import Geometry

from trephine.objects import classes
from trephine.objects.batch import Geometries
from trephine.objects.raster import paint, polygons_of, rounded, smoothed
from trephine.settings import Settings
from trephine_models.instances.regions import split_at_necks
from trephine_models.morphometry.shapes import circularity

MAX_FILLED_HOLE_UM2 = 400.0
"""Osteocytes in bone, debris in an adipocyte."""
MIN_SOLIDITY, MIN_NOTCH_DEPTH = 0.94, 0.25
"""A shape less convex than this, with two notches this deep in radii, may be two cells that the network left joined."""
MIN_PART_RADIUS_UM = {classes.MEGAKARYOCYTE: 6.0, classes.ADIPOCYTE: 8.0}
MAX_MEGAKARYOCYTE_UM2 = 12_000.0


def shape_objects(kind: str, polygons: Geometries, pixel_um: float, settings: Settings) -> Geometries:
    """In map pixels."""
    low, high = {
        classes.MEGAKARYOCYTE: (settings.mk_min_area_um2, MAX_MEGAKARYOCYTE_UM2),
        classes.ADIPOCYTE: (settings.adipocyte_min_area_um2, settings.adipocyte_max_area_um2),
        classes.BONE: (settings.bone_min_area_um2, np.inf),
    }[kind]
    low, high = low / pixel_um**2, high / pixel_um**2
    polygons = polygons[shapely.area(polygons) > low / 2]
    for index in np.flatnonzero(shapely.get_num_interior_rings(polygons)):
        holes = [r for r in polygons[index].interiors if shapely.Polygon(r).area * pixel_um**2 > MAX_FILLED_HOLE_UM2]
        polygons[index] = shapely.Polygon(polygons[index].exterior, holes)
    if kind in MIN_PART_RADIUS_UM:
        areas = shapely.area(polygons)
        joined = (areas < MIN_SOLIDITY * shapely.area(shapely.convex_hull(polygons))) & (areas > 2 * low)
        joined &= areas < 5 * high
        joined[joined] = [_has_neck(polygon) for polygon in polygons[joined]]
        parts = [_split(polygon, MIN_PART_RADIUS_UM[kind] / pixel_um) for polygon in polygons[joined]]
        polygons = np.concatenate([polygons[~joined], *parts])
    polygons = rounded(polygons) if kind == classes.MEGAKARYOCYTE else smoothed(polygons)
    areas = shapely.area(polygons)
    kept = (areas >= low) & (areas <= high)
    if kind == classes.ADIPOCYTE:
        kept &= circularity(areas, shapely.length(polygons)) >= settings.adipocyte_min_circularity
    return polygons[kept]


def _has_neck(polygon: Geometry) -> bool:
    ring = shapely.get_coordinates(polygon.exterior)[:-1].astype(np.int32)
    notches = cv2.convexityDefects(ring, np.sort(cv2.convexHull(ring, returnPoints=False), axis=0))
    depths = [] if notches is None else notches.reshape(-1, 4)[:, 3] / 256
    return bool(np.count_nonzero(np.greater(depths, MIN_NOTCH_DEPTH * np.sqrt(polygon.area / np.pi))) >= 2)


def _split(polygon: Geometry, min_radius_px: float) -> Geometries:
    left, top, right, bottom = (int(edge) for edge in polygon.bounds)
    corner, mask = (left - 1, top - 1), np.zeros((bottom - top + 3, right - left + 3), np.uint8)
    paint(mask, shapely.transform(np.array([polygon]), lambda points: points - corner), (1, 1, 1))
    parts = polygons_of(split_at_necks(mask.view(bool), min_radius_px), corner)
    return parts if len(parts) > 1 else np.array([polygon], object)
