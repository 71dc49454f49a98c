"""Writing a slide's objects as they are found."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson
import shapely
from numpy.typing import NDArray

from trephine.objects.batch import Batch, Geometries
from trephine.objects.encoding import NothingToDrawError, encode_feature
from trephine.objects.feature import Feature
from trephine.objects.geometry import snapped


class ObjectStream:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self._separator = file, b"\n"

    def _write(self, text: bytes) -> None:
        self._file.writelines((self._separator, text))
        self._separator = b",\n"

    def write_features(self, features: Iterable[Feature]) -> None:
        for feature in features:
            with suppress(NothingToDrawError):
                self._write(encode_feature(feature))

    def write(self, batch: Batch) -> None:
        plain = _one_ring(batch.outlines)
        if not batch.snapped:
            batch = replace(batch, outlines=snapped(batch.outlines), nuclei=snapped(batch.nuclei))
            plain &= shapely.is_valid(batch.outlines) & np.isnan(batch.confidence) & (not batch.drawn)
            if not shapely.is_missing(batch.nuclei).all():
                plain &= _one_ring(batch.nuclei) & shapely.is_valid(batch.nuclei)
        if plain.any():
            self._write(_encode_rings(batch if plain.all() else batch[plain]))
        self.write_features(batch[~plain].features())


def _one_ring(shapes: Geometries) -> NDArray[np.bool_]:
    polygons = (shapely.get_type_id(shapes) == shapely.GeometryType.POLYGON) & ~shapely.is_empty(shapes)
    return polygons & (shapely.get_num_interior_rings(shapes) == 0)


def _encode_rings(batch: Batch) -> bytes:
    """One call encodes the vertices of all the objects, which are then dealt into one template."""

    def rings(polygons: Geometries) -> list[bytes]:
        vertices, counts = shapely.get_coordinates(polygons), shapely.get_num_coordinates(polygons)
        each = np.split(vertices, np.cumsum(counts)[:-1]) if np.ptp(counts) else vertices.reshape(len(counts), -1, 2)
        return orjson.dumps(each, option=orjson.OPT_SERIALIZE_NUMPY)[3:-3].split(b"]],[[")

    properties = orjson.loads(encode_feature(next(batch.features())))["properties"]
    members = {b"geometry": batch.outlines} | ({} if batch.nuclei[0] is None else {b"nucleusGeometry": batch.nuclei})
    shapes = b"".join(b'"' + name + b'":{"type":"Polygon","coordinates":[[[%b]]]},' for name in members)
    template = b'{"type":"Feature",' + shapes + b'"properties":' + orjson.dumps(properties) + b"}"
    return b",\n".join(map(template.__mod__, zip(*map(rings, members.values()), strict=True)))


@contextmanager
def open_stream(path: Path) -> Iterator[ObjectStream]:
    """A FeatureCollection with an object on each line. It is valid JSON only if the block ends without an exception."""
    with path.open("wb") as file:
        file.write(b'{"type":"FeatureCollection","features":[')
        yield ObjectStream(file)
        file.write(b"\n]}\n")
