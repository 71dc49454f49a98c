"""GeoJSON geometries as shapely shapes, many at a time."""

from collections.abc import Sequence

import msgspec
import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from trephine.objects.geometry import valid_for_qupath

MAX_COORDINATE = 1e9
MAX_CROSSINGS = 20_000
"""Repair takes time and memory for each place where an outline crosses itself."""

_NUMBERS = msgspec.json.Decoder(list[float])
_PATH = msgspec.json.Decoder(list[list[float]])
_PATHS = msgspec.json.Decoder(list[list[list[float]]])
_POLYGONS = msgspec.json.Decoder(list[list[list[list[float]]]])
_NULL = msgspec.Raw(b"null")


class Plane(msgspec.Struct, gc=False):
    z: int = 0
    t: int = 0


class Shape(msgspec.Struct, gc=False):
    """A geometry whose coordinates are still text. An ellipse is the polygon that QuPath writes for it."""

    type: str | None = None
    coordinates: msgspec.Raw = _NULL
    geometries: list["Shape"] = []
    plane: Plane | None = None


def build(shapes: Sequence[Shape | None]) -> list[Geometry | None]:
    """Each shape as a geometry; areas are valid. Raises ValueError with the cause."""
    try:
        return _build(shapes)
    except msgspec.DecodeError as error:
        raise ValueError(f"its coordinates are not lists of finite numbers that fit its type ({error})") from error


def _build(shapes: Sequence[Shape | None]) -> list[Geometry | None]:
    built = np.full(len(shapes), None, object)
    places, rings, counts = [], [], []
    for place, shape in enumerate(shapes):
        if shape is None or shape.type is None:
            continue
        if shape.type == "Polygon":
            # Nearly every object is one ring of pairs. Those are parsed as one flat list, with no list per vertex.
            text = bytes(shape.coordinates)
            numbers = text.translate(None, b"[]")
            count = (len(text) - len(numbers)) // 2 - 2
            if count >= 4 and numbers.count(b",") == 2 * count - 1:
                places.append(place)
                rings.append(numbers)
                counts.append(count)
                continue
        built[place] = _geometry(shape)
    if places:
        flat = _NUMBERS.decode(b"[" + b",".join(rings) + b"]")
        vertices = _checked(np.fromiter(flat, np.float64, len(flat)).reshape(-1, 2))
        polygons = shapely.polygons(shapely.linearrings(vertices, indices=np.repeat(np.arange(len(counts)), counts)))
        for invalid in np.flatnonzero(~shapely.is_valid(polygons)):
            polygons[invalid] = _repaired(polygons[invalid])
        built[places] = polygons
    return list(built)


def _geometry(shape: Shape) -> Geometry:
    text = shape.coordinates
    match shape.type:
        case "Polygon":
            return _valid(_polygon(_PATHS.decode(text)))
        case "MultiPolygon":
            return _valid(shapely.MultiPolygon([_polygon(rings) for rings in _POLYGONS.decode(text)]))
        case "Point":
            return shapely.Point(_vertices([_NUMBERS.decode(text)])[0])
        case "MultiPoint":
            return shapely.MultiPoint(_vertices(_PATH.decode(text)))
        case "LineString":
            return _line(_PATH.decode(text))
        case "MultiLineString":
            return shapely.MultiLineString([_line(path) for path in _PATHS.decode(text) if path])
        case "GeometryCollection":
            parts = shapely.GeometryCollection([_geometry(part) for part in shape.geometries])
            return _repaired(parts) if parts.area else parts
    raise ValueError(f"{shape.type!r} is not a GeoJSON geometry")


def _valid(area: Geometry) -> Geometry:
    return area if area.is_valid else _repaired(area)


def _repaired(area: Geometry) -> Geometry:
    if shapely.get_num_coordinates(area) ** 2 / 2 > MAX_CROSSINGS:
        vertices, ring = shapely.get_coordinates(shapely.get_rings(shapely.get_parts(area)), return_index=True)
        edges = shapely.linestrings(np.stack([vertices[:-1], vertices[1:]], axis=1)[ring[:-1] == ring[1:]])
        tree, crossings = shapely.STRtree(edges), 0
        for start in range(0, len(edges), 16):  # A few at a time, to stop early.
            crossings += tree.query(edges[start : start + 16], "crosses").shape[1]
            if crossings > 2 * MAX_CROSSINGS:  # Each is found from both of its edges.
                raise ValueError(f"its outline crosses itself more than {MAX_CROSSINGS:,} times, which is the limit")
    return valid_for_qupath(area)


def _polygon(rings: list[list[list[float]]]) -> shapely.Polygon:
    if not rings or len(rings[0]) < 3:
        return shapely.Polygon()
    return shapely.Polygon(_vertices(rings[0]), [_vertices(hole) for hole in rings[1:] if len(hole) >= 3])


def _line(path: list[list[float]]) -> shapely.LineString:
    return shapely.LineString(_vertices(path * 2 if len(path) == 1 else path))


def _vertices(path: list[list[float]]) -> NDArray[np.float64]:
    if any(len(vertex) < 2 for vertex in path):
        raise ValueError("a vertex has fewer than two coordinates")
    return _checked(np.array([vertex[:2] for vertex in path], np.float64).reshape(-1, 2))


def _checked(vertices: NDArray[np.float64]) -> NDArray[np.float64]:
    if np.abs(vertices).max(initial=0) > MAX_COORDINATE:
        raise ValueError(f"a coordinate is beyond the limit of {MAX_COORDINATE:,.0f} pixels")
    return vertices
