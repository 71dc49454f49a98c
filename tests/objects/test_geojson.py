import gzip
import json
import math
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from shapely.geometry import mapping, shape

from support import shared
from trephine.errors import InputError
from trephine.objects import splitting
from trephine.objects.batch import batches_of
from trephine.objects.encoding import NothingToDrawError, encode_feature
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features, write_features
from trephine.objects.geometry import valid_for_qupath
from trephine.objects.stream import open_stream

SQUARE = shapely.box(0, 0, 10, 10)
GEOMETRY = mapping(SQUARE)
FEATURE = {"type": "Feature", "geometry": GEOMETRY}
COLLECTION = json.dumps({"type": "FeatureCollection", "features": [FEATURE, FEATURE]})
EIGHT = [[0, 0], [10, 10], [10, 0], [0, 10], [0, 0]]
STAR = [[999 * math.cos(3 * step), 999 * math.sin(3 * step)] for step in range(3000)]


@pytest.fixture
def read(tmp_path):
    def read(content):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / "a.geojson").write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_features(tmp_path / "a.geojson"))

    return read


@pytest.mark.parametrize("name", ["annotations-0.7", "annotations-list-0.7", "watershed-cells-0.7"])
def test_files_written_by_qupath(name):
    path = shared(f"data/qupath-files/{name}.geojson")
    plain = json.loads(path.read_bytes())
    features = list(read_features(path))
    for feature, stated in zip(features, plain if isinstance(plain, list) else plain["features"], strict=True):
        assert (feature.geometry, feature.id) == (shape(stated["geometry"]), stated["id"])
        assert feature.nucleus == (shape(stated["nucleusGeometry"]) if "nucleusGeometry" in stated else None)
        assert feature.object_type == stated["properties"]["objectType"]
        assert list(feature.measurements) == list(stated["properties"].get("measurements", {}))
    if name.startswith("annotations"):
        ellipse = features[-1]
        assert (ellipse.classification, ellipse.name) == ("Megakaryocyte: dwarf", "Größe ≈ 19 µm")
        assert math.isnan(ellipse.measurements["unset"])


def test_qupaths_bare_geometry():
    path = shared("data/qupath-files/polygon.geojson")
    [feature] = read_features(path)
    assert feature.geometry.area == pytest.approx(shape(json.loads(path.read_bytes())).area, rel=1e-4)


@pytest.mark.parametrize(
    ("content", "count"),
    [
        (COLLECTION, 2),
        (gzip.compress(COLLECTION.encode()), 2),
        (COLLECTION.encode("utf-8-sig"), 2),
        (json.dumps(json.loads(COLLECTION), indent=2).replace("\n", "\r\n"), 2),
        ({"name": '"features": [{', "a": {"features": [1]}, "features": [FEATURE], "crs": {"type": "name"}}, 1),
        ([FEATURE, GEOMETRY], 2),
        ({**FEATURE, "properties": None}, 1),
        (GEOMETRY, 1),
        ({"type": "Polygon", "coordinates": [[[x, y, 0] for x, y in GEOMETRY["coordinates"][0]]]}, 1),
        ({"type": "Polygon", "coordinates": [GEOMETRY["coordinates"][0][:-1]]}, 1),
        ({"type": "Feature", "geometry": None, "properties": {"objectType": "root", "childObjects": [FEATURE]}}, 1),
        ({"type": "GeometryCollection", "geometries": [GEOMETRY, {"type": "Point", "coordinates": [1, 2]}]}, 1),
        ({"type": "FeatureCollection", "features": []}, 0),
        ([], 0),
    ],
)
def test_every_container(read, content, count):
    assert read(content) == [Feature(SQUARE)] * count


@pytest.mark.parametrize(("top", "inner"), [({"id": "PathCellObject"}, {}), ({}, {"object_type": "cell"})])
def test_the_forms_of_qupath_0_2_and_0_3(read, top, inner):
    measurements = [{"name": "NaN", "value": 2}, {"name": "gap", "value": math.nan}]
    properties = {"classification": {"name": "Tumor", "colorRGB": -3670016}, "measurements": measurements, **inner}
    geometry = {**GEOMETRY, "plane": {"c": -1, "z": 2, "t": 1}}
    [cell] = read(
        [{**top, "type": "Feature", "geometry": geometry, "nucleusGeometry": geometry, "properties": properties}]
    )
    assert math.isnan(cell.measurements.pop("gap"))
    assert cell == Feature(SQUARE, "cell", "Tumor", SQUARE, colour=(200, 0, 0), measurements={"NaN": 2}, plane=(2, 1))


@pytest.mark.parametrize(
    ("geometry", "area"),
    [
        ({"type": "Polygon", "coordinates": [EIGHT]}, 50),
        (
            {
                "type": "MultiPolygon",
                "coordinates": [GEOMETRY["coordinates"], mapping(shapely.box(5, 0, 15, 10))["coordinates"]],
            },
            150,
        ),
        ({"type": "Polygon", "coordinates": [GEOMETRY["coordinates"][0] * 2]}, 100),
        ({"type": "Polygon", "coordinates": [[[0, 0], [5, 5], [9, 9], [0, 0]]]}, 0),
        ({"type": "Polygon", "coordinates": []}, 0),
    ],
)
def test_areas_are_repaired(read, geometry, area):
    [feature] = read(geometry)
    assert feature.geometry.is_valid
    assert feature.geometry.area == area


def polygon(vertex):
    return [FEATURE, {"type": "Polygon", "coordinates": [[[0, 0], [1, 1], vertex, [0, 0]]]}]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("x,y\n1,2", "not GeoJSON"),
        (COLLECTION.encode("utf-16"), "UTF-8"),
        (json.dumps({**FEATURE, "properties": {"name": "é"}}, ensure_ascii=False).encode("cp1252"), "UTF-8"),
        (COLLECTION + COLLECTION, "not valid GeoJSON"),
        (COLLECTION.replace("}}, {", "}} {"), "not valid GeoJSON"),
        (gzip.compress(COLLECTION.encode())[:-9], "truncated or damaged gzip"),
        ({"slides": 3}, "neither a feature nor a geometry"),
        ([FEATURE, 3, FEATURE], "JSON"),
        ([[FEATURE]], "not valid GeoJSON"),
        ({"type": "FeatureCollection"}, "list of `features`"),
        ({"type": "Circle", "coordinates": [1, 2]}, "'Circle' is not"),
        (polygon([math.nan, 1]), "object 2"),
        pytest.param({"type": "Polygon", "coordinates": [STAR]}, "crosses itself more than", id="scribble"),
        (polygon([1]), "object 2.*fewer than two"),
        (polygon([1e300, 1]), "object 2.*beyond the limit"),
        pytest.param('{"a":' * 100 + "1" + "}" * 100, "nested more than 64", id="deep objects"),
        pytest.param('{"type":"Polygon","coordinates":' + "[" * 10**5 + "]" * 10**5 + "}", "nested", id="deep lists"),
        pytest.param(
            '{"type":"MultiPoint","coordinates":[' + "[1,1]," * 2_000_001 + "[1,1]]}", "vertices", id="vertices"
        ),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, content, cause):
    with pytest.raises(InputError, match=f"a.geojson: .*{cause}"):
        read(content)


def test_a_file_cut_off_anywhere_is_refused(read):
    for length in range(1, len(COLLECTION)):
        with pytest.raises(InputError, match="truncated"):
            read(COLLECTION[:length])


@pytest.mark.parametrize(
    ("limit", "content", "cause"),
    [
        ("MAX_BYTES", b"[" + b" " * 3_000_000 + b"]", "larger than the limit"),
        ("MAX_OBJECT_BYTES", b"[" + b" " * 3_000_000 + b"]", "object of more than 2 MiB"),
        ("MAX_OBJECT_BYTES", gzip.compress(json.dumps([{**FEATURE, "a": " " * 10**5}] * 99).encode()), "expands"),
    ],
    ids=["file", "object", "gzip"],
)
def test_limits_on_size(read, monkeypatch, limit, content, cause):
    monkeypatch.setattr(splitting, limit, 2 * 2**20)
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_long_file_is_never_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(splitting, "_CHUNK_BYTES", 2**15)
    cell = encode_feature(Feature(SQUARE.buffer(3), "cell", "Myeloid cell", SQUARE, name='}"\\'))
    (tmp_path / "a.geojson").write_bytes(b"[" + b",".join([cell] * 8000) + b"]")
    tracemalloc.start()
    area = sum(feature.nucleus.area for feature in read_features(tmp_path / "a.geojson"))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert area == 800_000
    assert peak < len(cell) * 8000 / 4


def test_what_is_written_has_nothing_that_fails_qupaths_import(tmp_path):
    mixed = shapely.GeometryCollection([shapely.Polygon(EIGHT), shapely.Point(50, 50)])
    measurements = {"a": 1.5, "b": math.nan, "c": math.inf, "d": 1e300}
    features = [
        Feature(mixed, classification="New: kind", measurements=measurements),
        Feature(shapely.box(0, 0, 9, 1e-3)),
    ]
    write_features(tmp_path / "a.geojson", features)
    [written] = json.loads((tmp_path / "a.geojson").read_bytes())["features"]
    assert (written["geometry"]["type"], shape(written["geometry"]).area) == ("MultiPolygon", 50)
    assert written["properties"]["measurements"] == {"a": 1.5}
    assert written["properties"]["classification"]["names"] == ["New", "kind"]
    assert len(written["properties"]["classification"]["color"]) == 3


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def interrupted():
        yield Feature(SQUARE, name="new")
        raise KeyboardInterrupt

    write_features(tmp_path / "a.geojson", [Feature(SQUARE)])
    with pytest.raises(KeyboardInterrupt):
        write_features(tmp_path / "a.geojson", interrupted())
    assert [list(read_features(path)) for path in tmp_path.iterdir()] == [[Feature(SQUARE)]]


def paths(coordinate):
    return st.lists(st.tuples(coordinate, coordinate), min_size=4, max_size=12)


ON_GRID = st.integers(-(10**7), 10**7).map(lambda hundredths: hundredths / 100)
AREAS = paths(ON_GRID).map(shapely.Polygon).map(valid_for_qupath).filter(lambda area: not area.is_empty)
TEXT = st.text(st.one_of(st.sampled_from('{}[]"\\,: '), st.characters(codec="utf-8")), min_size=1, max_size=12)
FEATURES = st.builds(
    Feature,
    geometry=st.one_of(AREAS, paths(ON_GRID).map(shapely.LineString), paths(ON_GRID).map(shapely.MultiPoint)),
    object_type=st.sampled_from(["annotation", "detection", "cell", "tile", "tmaCore"]),
    classification=TEXT,
    nucleus=st.none() | AREAS,
    name=st.none() | TEXT,
    id=st.none() | st.uuids().map(str),
    colour=st.tuples(*[st.integers(0, 255)] * 3),
    measurements=st.dictionaries(TEXT, st.floats(-1e30, 1e30), max_size=3),
    plane=st.tuples(st.integers(0, 2), st.integers(0, 2)),
)


@given(st.lists(FEATURES, max_size=4), st.integers(3, 500))
def test_round_trips_wherever_the_chunks_end(tmp_path_factory, features, chunk):
    path = tmp_path_factory.getbasetemp() / "round-trip.geojson"
    write_features(path, features)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitting, "_CHUNK_BYTES", chunk)
        assert list(read_features(path)) == features


OUTLINES = AREAS | paths(st.floats(0, 50)).map(shapely.Polygon)
CELLS = st.builds(
    Feature,
    geometry=OUTLINES,
    object_type=st.sampled_from(["cell", "cell", "annotation"]),
    classification=st.just("Myeloid cell"),
    nucleus=st.none() | OUTLINES,
    measurements=st.sampled_from([{}, {}, {"Trephine: Confidence": 0.5}]),
)


@given(st.lists(CELLS, max_size=6))
def test_cells_written_in_bulk_are_those_written_singly(tmp_path_factory, cells):
    path, singly = tmp_path_factory.getbasetemp() / "bulk.geojson", []
    with open_stream(path) as stream:
        for batch in batches_of(cells):
            stream.write(batch)
            for cell in batch.features():
                with suppress(NothingToDrawError):
                    singly.append(encode_feature(cell))
    assert sorted(line.rstrip(b",") for line in path.read_bytes().splitlines()[1:-1] if line) == sorted(singly)


@given(paths(st.floats(0, 0.2)) | paths(st.floats(-1e5, 1e5)))
def test_any_scribble_becomes_valid_on_qupaths_grid(path):
    area = valid_for_qupath(shapely.Polygon(path))
    vertices = shapely.get_coordinates(area)
    assert area.is_valid
    assert area.geom_type in ("Polygon", "MultiPolygon")
    assert (vertices == vertices.round(2)).all()
    assert shapely.get_precision(area) == 0


def test_repair_keeps_what_a_tangled_ring_encloses():
    for ring in np.random.default_rng(0).integers(0, 1000, (300, 12, 2)):
        area, crossed_once = valid_for_qupath(shapely.Polygon(ring)), shapely.make_valid(shapely.Polygon(ring))
        assert area.is_valid
        assert crossed_once.difference(area).area < 0.001 * area.area


def test_repair_keeps_holes():
    keyhole = shapely.Polygon([(0, 0), (9, 0), (9, 9), (0, 9), (0, 0), (3, 3), (3, 6), (6, 6), (6, 3), (3, 3)])
    assert valid_for_qupath(keyhole).area == 81 - 9
    assert valid_for_qupath(shapely.Polygon(SQUARE.exterior, [shapely.box(8, 2, 12, 4).exterior])).area == 96
