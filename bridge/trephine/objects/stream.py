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
        # A flat list encodes in under half the time of nested ones. Its commas then show where vertices and rings end.
        text = orjson.dumps(shapely.get_coordinates(polygons).ravel(), option=orjson.OPT_SERIALIZE_NUMPY)
        codes = np.frombuffer(text, np.uint8)[1:-1].copy()
        after_vertex = np.flatnonzero(codes == ord(","))[1::2]
        codes[after_vertex] = ord(";")
        codes[after_vertex[np.cumsum(shapely.get_num_coordinates(polygons))[:-1] - 1]] = ord("|")
        return codes.tobytes().replace(b";", b"],[").split(b"|")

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
