"""GeoJSON into a project and out again."""

import gzip
import json
import re
import shutil
from dataclasses import replace

import pytest
import shapely

from qupath.projects import cells, discs, entry_of, in_qupath, make_project, objects_in, write_back, write_slide
from support import shared
from trephine.errors import EditedError, QuPathError
from trephine.objects.batch import batches_of
from trephine.objects.geojson import read_features
from trephine.objects.stream import open_stream
from trephine.qupath.jvm import java, java_errors, library
from trephine.qupath.run import run_script
from trephine.qupath.transfer import from_qupath

pytestmark = pytest.mark.usefixtures("qupath")
SQUARE = {"type": "Polygon", "coordinates": [[[1.234, 1], [9, 1], [9, 9], [1, 8], [1.234, 1]]]}
OLD = {"classification": {"name": "Tumor", "colorRGB": -3670016}, "measurements": [{"name": "Area", "value": 2.5}]}


def exported(project):
    assert run_script(project, "export")[0].error == ""
    (path,) = project.parent.glob("trephine-export/*/*.geojson")
    return path


@pytest.mark.parametrize(
    "name",
    ["annotations-0.7.geojson", "annotations-list-0.7.geojson", "watershed-cells-0.7.geojson", "polygon.geojson"],
)
def test_qupaths_own_files_come_back_as_they_went_in(tmp_path, name):
    source = shutil.copy(shared(f"data/qupath-files/{name}"), tmp_path / "slide.geojson")
    project = make_project(tmp_path / "project", write_slide(tmp_path / "slide.tif", discs()))
    before, after = list(read_features(source)), list(read_features(exported(project)))
    assert len(before) == len(after) > 0
    for old, new in zip(before, after, strict=True):
        assert (new.object_type, new.classification, new.name) == (old.object_type, old.classification, old.name)
        assert new.id == (old.id or new.id)
        assert shapely.hausdorff_distance(old.geometry, new.geometry) <= 0.01
        assert new.nucleus is old.nucleus or shapely.hausdorff_distance(old.nucleus, new.nucleus) <= 0.01
        assert new.measurements == pytest.approx({k: v for k, v in old.measurements.items() if v == v}, rel=1e-6)


@pytest.mark.parametrize(
    "feature",
    [{"id": "PathDetectionObject", "properties": OLD}, {"properties": OLD | {"object_type": "detection"}}],
    ids=["0.2", "0.3"],
)
def test_files_of_older_qupaths_go_in(tmp_path, feature):
    content = [{"type": "Feature", "geometry": SQUARE, **feature}]
    (tmp_path / "slide.geojson.gz").write_bytes(gzip.compress(json.dumps(content).encode()))
    (found,) = objects_in(make_project(tmp_path / "project", write_slide(tmp_path / "slide.tif", discs())))
    properties = found["properties"]
    assert (properties["objectType"], properties["classification"]["name"]) == ("detection", "Tumor")
    assert properties["measurements"] == {"Area": 2.5}


def test_written_back_cells_are_those_that_qupaths_own_import_gives(project):
    plain, holed, split, named, bare = cells(5)
    holed = replace(holed, geometry=holed.geometry.difference(holed.nucleus))
    split = replace(split, nucleus=shapely.union_all([split.nucleus, plain.nucleus]))
    named = replace(named, name="é", measurements={"Area": 2})
    write_back(entry_of(project), [plain, holed, split, named, replace(bare, nucleus=None)])
    ours = objects_in(project)[1:]
    path = str(project.parent.with_name("objects.geojson"))
    theirs = in_qupath(project, "qupath.lib.io.PathIO.readObjects(new File(path))", path=path, save=False)
    for one, other in zip(ours, theirs, strict=True):
        assert (one["properties"], one.keys() - {"parent"}) == (other["properties"], other.keys())
        for part in other.keys() & {"geometry", "nucleusGeometry"}:
            assert shapely.geometry.shape(one[part]).equals(shapely.geometry.shape(other[part]))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: json.dumps(json.loads(text)),
        lambda text: json.dumps(json.loads(text), indent=2),
        lambda text: re.sub(r"(\[[\d.]+,[\d.]+)\]", r"\1,0]", text),
    ],
    ids=["as written", "windows", "one line", "indented", "three coordinates"],
)
def test_cells_are_read_alike_however_their_file_is_laid_out(tmp_path, saved):
    path, written = tmp_path / "cells.geojson", cells(4)
    with open_stream(path) as stream:
        stream.write(*batches_of(written))
    lines = path.read_text().splitlines()
    assert library("PlainCell").parse(lines[1], java("java.util.HashMap")()) is not None
    path.write_text(saved(path.read_text()), newline="")
    for old, new in zip(written, from_qupath(library("GeoJson").read(path)), strict=True):
        assert (new.object_type, new.classification) == ("cell", "Myeloid cell")
        assert shapely.hausdorff_distance([old.geometry, old.nucleus], [new.geometry, new.nucleus]).max() <= 0.01


def test_a_file_cut_short_after_a_whole_cell_is_refused(tmp_path):
    with open_stream(tmp_path / "cells.geojson") as stream:
        stream.write(*batches_of(cells(4)))
    (tmp_path / "cut.geojson").write_text("\n".join((tmp_path / "cells.geojson").read_text().splitlines()[:3]))
    with pytest.raises(QuPathError, match=r"cut\.geojson cannot be read"), java_errors("It"):
        library("GeoJson").read(tmp_path / "cut.geojson")


def test_exported_cells_are_those_that_qupaths_own_export_gives(project, tmp_path):
    in_qupath(
        project,
        """
        def first = ImagePlane.getDefaultPlane()
        def polygon = { x, y, plane = first -> ROIs.createPolygonROI(x as double[], y as double[], plane) }
        def ring = polygon([1.234, 90001.237, 30, 30, 9], [2, 3.5, 40.006, 40.006, 25])
        def outlines = [ring] * 8 + [
            polygon([0, 20, 20, 0], [0, 20, 0, 20]),  // It crosses itself.
            polygon([0, 20, 9], [0, 1, 20], ImagePlane.getPlane(1, 0)),
            ROIs.createEllipseROI(1, 2, 30, 20, first),
        ]
        def cells = outlines.collect { PathObjects.createCellObject(it, it.scale(0.5, 0.5), getPathClass('A: "é"')) }
        cells[1].measurements.putAll(['Area "µm"': 2.1, Unknown: Double.NaN])
        cells[2].name = 'Blast?'
        cells[3].locked = true
        cells[4].color = 0xff0000
        if (!qupath.lib.common.GeneralTools.version.startsWith('0.5'))  // Its cells have no metadata.
            cells[5].metadata['Seen by'] = 'me'
        cells[6].pathClass = null
        cells[7] = PathObjects.createCellObject(ring, null, getPathClass('A'))
        getCurrentHierarchy().getRootObject().addChildObjects(cells)
        null""",
    )
    in_qupath(project, "exportAllObjectsToGeoJson(path, 'FEATURE_COLLECTION')", path=str(tmp_path / "own.geojson"))
    ours, theirs = (
        {one["id"]: one for one in json.loads(path.read_bytes())["features"]}
        for path in (exported(project), tmp_path / "own.geojson")
    )
    for one in (*ours.values(), *theirs.values()):
        for part in one.keys() & {"geometry", "nucleusGeometry"}:
            # QuPath 0.5 starts a repaired ring at any of its vertices.
            one[part]["coordinates"] = shapely.geometry.shape(one[part]).normalize().wkt
    assert (ours, len(ours)) == (theirs, 1 + 11)


def test_our_objects_stay_ours_in_another_project(project, tmp_path):
    write_back(entry_of(project), cells(5))
    shutil.copy(exported(project), tmp_path / "slide.geojson")
    other = make_project(tmp_path / "other", write_slide(tmp_path / "slide.tif", discs()))
    with pytest.raises(EditedError, match=r"\(imported"):  # Nothing says whether some were deleted before the export.
        write_back(entry_of(other), cells(2))
    write_back(entry_of(other), cells(2), overwrite=True)
    assert len(objects_in(other)) == 1 + 2
