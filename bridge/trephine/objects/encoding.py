"""An object as JSON text, in the form that QuPath 0.4 and later import."""

import math
import zlib
from typing import Any

import orjson
import shapely
from shapely import Geometry

from trephine.objects.classes import COLOURS, known_class
from trephine.objects.feature import Feature
from trephine.objects.geometry import snapped, valid_for_qupath

_LARGEST_FLOAT32 = 3.4e38


class NothingToDrawError(ValueError):
    """No outline is left on QuPath's grid of 0.01 px."""


def encode_feature(feature: Feature) -> bytes:
    """One feature on one line. Outlines are repaired, and measurements that are not finite are left out."""
    geometry = _geometry(feature.geometry, feature.plane)
    if geometry is None:
        raise NothingToDrawError(f"A {feature.classification or feature.object_type} object has no outline.")
    nucleus = None if feature.nucleus is None else _geometry(feature.nucleus, feature.plane)
    values = {name: float(value) for name, value in feature.measurements.items()}
    properties = {
        "objectType": feature.object_type,
        "name": feature.name,
        "classification": _classification(feature.classification, feature.colour) if feature.classification else None,
        # QuPath keeps a detection's measurements as float32, in which larger values would become infinite.
        "measurements": {k: v for k, v in values.items() if math.isfinite(v) and abs(v) < _LARGEST_FLOAT32} or None,
    }
    members = {"type": "Feature", "id": feature.id, "geometry": geometry, "nucleusGeometry": nucleus}
    return orjson.dumps(_present(members | {"properties": _present(properties)}), option=orjson.OPT_SERIALIZE_NUMPY)


def _present(members: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


def _classification(name: str, colour: tuple[int, int, int] | None) -> dict[str, Any]:
    """Always with a colour, without which QuPath fails the whole import."""
    fallback = tuple(zlib.crc32(name.encode()).to_bytes(4)[1:])
    parts = name.split(": ")
    named = {"names": parts} if len(parts) > 1 and all(parts) else {"name": name}
    return {**named, "color": colour or COLOURS.get(known_class(name) or "", fallback)}


def _geometry(geometry: Geometry, plane: tuple[int, int]) -> dict[str, Any] | None:
    is_area = geometry.geom_type in ("Polygon", "MultiPolygon", "GeometryCollection")
    geometry = valid_for_qupath(geometry) if is_area else snapped(geometry)
    if geometry.is_empty:
        return None
    members = {"type": geometry.geom_type, "coordinates": _coordinates(geometry)}
    return members if plane == (0, 0) else members | {"plane": {"c": -1, "z": plane[0], "t": plane[1]}}


def _coordinates(geometry: Geometry) -> Any:
    if isinstance(geometry, shapely.Polygon):
        return [shapely.get_coordinates(ring) for ring in shapely.get_rings(geometry)]
    if hasattr(geometry, "geoms"):
        return [_coordinates(part) for part in geometry.geoms]
    vertices = shapely.get_coordinates(geometry)
    return vertices[0] if isinstance(geometry, shapely.Point) else vertices
