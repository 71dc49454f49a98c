"""QuPath's objects from JSON text, in the forms that versions 0.2 to 0.7 write."""

import math
import re
from collections.abc import Iterator, Sequence

import msgspec

from trephine.objects.feature import Feature
from trephine.objects.shapes import Shape, build

_OBJECT_TYPES = {
    **{name: name for name in ("annotation", "detection", "cell", "tile", "tmaCore", "root")},
    **{f"Path{name.title()}Object": name for name in ("annotation", "detection", "cell", "tile", "root")},
    **dict.fromkeys(("TMACoreObject", "tma_core"), "tmaCore"),
}
_STRING_OR_NON_FINITE = re.compile(rb'("[^"\\]*(?:\\.[^"\\]*)*")|(NaN|-?Infinity)')

_Value = float | str | None


class _Class(msgspec.Struct, gc=False):
    name: str | None = None
    names: list[str] | None = None
    color: list[float] | int | None = None
    colorRGB: int | None = None


class _Measurement(msgspec.Struct, gc=False):
    name: str
    value: _Value = None


class _Properties(msgspec.Struct, gc=False):
    objectType: str | None = None
    object_type: str | None = None
    type: str | int | None = None
    name: str | int | float | None = None
    classification: _Class | str | None = None
    measurements: dict[str, _Value] | list[_Measurement] | None = None
    childObjects: list["_Object"] | None = None
    children: list["_Object"] | None = None


class _Object(Shape, gc=False):
    """A feature, or a bare geometry."""

    id: str | int | None = None
    geometry: Shape | None = None
    nucleusGeometry: Shape | None = None
    properties: _Properties | None = None


_DECODER = msgspec.json.Decoder(_Object)
_NO_PROPERTIES = _Properties()


def decode(texts: Sequence[bytes]) -> list[Feature]:
    """The features of some JSON objects, their children included. Raises ValueError with the cause."""
    objects = [one for text in texts for one in _with_children(_parse(text))]
    shapes = [_shape_of(one) for one in objects]
    features = []
    for one, shape, geometry, nucleus in zip(
        objects, shapes, build(shapes), build([one.nucleusGeometry for one in objects]), strict=True
    ):
        if shape is None or geometry is None:  # The root of a hierarchy has no outline.
            continue
        properties = one.properties or _NO_PROPERTIES
        stated = properties.objectType or properties.object_type or properties.type or one.id
        classification, colour = _class_of(properties.classification)
        features.append(
            Feature(
                geometry,
                _OBJECT_TYPES.get(str(stated), "annotation"),
                classification,
                nucleus,
                None if properties.name is None else str(properties.name),
                None if one.id is None or one.id in _OBJECT_TYPES else str(one.id),
                colour,
                _measurements(properties.measurements),
                (shape.plane.z, shape.plane.t) if shape.plane else (0, 0),
            )
        )
    return features


def _parse(text: bytes) -> _Object:
    try:
        return _DECODER.decode(text)
    except msgspec.DecodeError:
        # Old versions of QuPath, and Python's json module, write NaN without quotes, which JSON forbids.
        return _DECODER.decode(_STRING_OR_NON_FINITE.sub(lambda found: found[1] or b'"%s"' % found[2], text))


def _with_children(one: _Object) -> Iterator[_Object]:
    yield one
    if one.properties:
        for child in one.properties.childObjects or one.properties.children or ():
            yield from _with_children(child)


def _shape_of(one: _Object) -> Shape | None:
    if one.geometry is not None or one.type == "Feature":
        return one.geometry
    if one.type is None:
        raise ValueError("it is JSON, but neither a feature nor a geometry")
    if one.type == "FeatureCollection":
        raise ValueError("a FeatureCollection must be the whole file and have a list of `features`")
    return one


def _class_of(stated: _Class | str | None) -> tuple[str | None, tuple[int, int, int] | None]:
    if not isinstance(stated, _Class):
        return stated or None, None
    name = ": ".join(stated.names) if stated.names else stated.name or None
    colour = stated.colorRGB if stated.color is None else stated.color
    if isinstance(colour, int):
        return name, (colour >> 16 & 255, colour >> 8 & 255, colour & 255)
    return name, (int(colour[0]), int(colour[1]), int(colour[2])) if colour and len(colour) >= 3 else None


def _measurements(stated: dict[str, _Value] | list[_Measurement] | None) -> dict[str, float]:
    if not stated:
        return {}
    pairs = stated.items() if isinstance(stated, dict) else ((one.name, one.value) for one in stated)
    return {name: math.nan if value is None else float(value) for name, value in pairs}
