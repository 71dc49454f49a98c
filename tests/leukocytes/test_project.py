import numpy as np
import pytest
import shapely

from leukocytes.smears import drawn_smear, mosaic
from qupath.projects import centres, in_qupath, make_project, objects_in, of_class, snapshot, write_slide
from support import trephine
from trephine.leukocytes.api import classify_leukocytes, evaluate_leukocytes, train_leukocytes
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features
from trephine.tables import read_table
from trephine.workspaces.project import open_project


def cells_of(project):
    return [one for one in objects_in(project) if one["properties"]["objectType"] == "cell"]


def test_a_count_goes_into_qupath_and_corrections_are_protected(qupath, tmp_path):
    roi = Feature(shapely.box(0, 0, 720, 720), classification="Tissue Boundaries")
    slide = write_slide(tmp_path / "smear.tif", mosaic(["neutrophil", "eosinophil"], 3), 0.1, [roi])
    project, out = make_project(tmp_path / "project", slide), tmp_path / "out"
    before = snapshot(project.parent)
    assert not classify_leukocytes(project, out, write_back=False).failed
    assert snapshot(project.parent) == before

    for _ in range(2):
        assert not classify_leukocytes(project, out).failed
    (parent,) = of_class(objects_in(project), "Tissue Boundaries")
    cells = cells_of(project)
    assert [one["parent"] for one in cells] == [parent["id"]] * 4
    for name, y in ("Neutrophil", 180), ("Eosinophil", 540):
        np.testing.assert_allclose(sorted(centres(of_class(cells, name)).tolist()), [(180, y), (540, y)], atol=40)
        assert parent["properties"]["measurements"][f"Trephine: {name} %"] == 50
        assert of_class(cells, name)[0]["properties"]["measurements"][f"Trephine: P({name.lower()})"] > 0.9

    in_qupath(project, "getCellObjects()[0].pathClass = getPathClass('Blast'); null")
    refused = classify_leukocytes(project, out)
    assert "--overwrite" in refused.failed["smear"]
    assert len(refused.cells) == 4
    assert len(of_class(cells_of(project), "Blast")) == 1
    assert not classify_leukocytes(project, out, overwrite=True).failed
    assert not of_class(cells_of(project), "Blast")
    (saved,) = out.glob("smear/replaced-*.geojson")
    assert "Blast" in [one.classification for one in read_features(saved)]


@pytest.mark.parametrize("cropped", [False, True])
def test_a_whole_image_without_a_pixel_size_gets_no_annotation(qupath, tmp_path, cropped):
    slide = write_slide(tmp_path / "field.tif", drawn_smear((400, 400), [(200, 200)]), None)
    project = make_project(tmp_path / "project", slide)
    assert not classify_leukocytes(project, tmp_path / "out", cropped=cropped).failed
    (cell,) = objects_in(project)
    assert cell["properties"]["classification"]["name"] == "Unclassified leukocyte"


def test_training_on_a_projects_points(qupath, tmp_path):
    marks = [
        Feature(shapely.MultiPoint([(360 * n + 180, y) for n in range(5)]), classification=name)
        for name, y in (("Monocyte", 180), ("Basophil", 540))
    ]
    slide = write_slide(tmp_path / "smear.tif", mosaic(["monocyte", "basophil"], 5), 0.1, marks)
    model = train_leukocytes(make_project(tmp_path / "project", slide), tmp_path / "lab.json").model
    assert (model.types, model.cells) == (("basophil", "monocyte"), (5, 5))


def test_a_project_whose_images_have_moved(qupath, tmp_path):
    marks = [
        Feature(shapely.MultiPoint([(360 * n + 180, y) for n in range(5)]), classification=name)
        for name, y in (("Monocyte", 180), ("Basophil", 540))
    ]
    old, new, out = tmp_path / "old", tmp_path / "new é", tmp_path / "out"
    slide = write_slide(old / "smear.tif", mosaic(["monocyte", "basophil"], 5), 0.1, marks)
    project = make_project(tmp_path / "project", slide)
    cells = classify_leukocytes(project, out, write_back=False).cells
    old.rename(new)
    assert "--remap" in classify_leukocytes(project, out).failed["smear"]

    remap = ["--remap", f"{old}={new}"]
    trephine("leukocytes", "classify", project, "--out", out, *remap)
    assert read_table(out / "images.csv")[["slide", "status"]].to_numpy().tolist() == [["smear", "ok"]]
    assert read_table(out / "cells.csv")["label"].tolist() == cells["label"].tolist()
    assert len(cells) >= 10
    with open_project(project, write=False, remap={str(old): str(new)}) as (entry,), entry.current_objects() as file:
        assert sum(one.object_type == "cell" for one in read_features(file)) == len(cells)

    done = trephine("leukocytes", "train", project, "--out", tmp_path / "lab.json", *remap)
    assert "5 basophil, 5 monocyte" in done.stdout
    scores = evaluate_leukocytes(project, out / "check", model="shipped", remap={str(old): str(new)}).scores
    assert scores["extended"].cells == 10
    trephine("leukocytes", "classify", project, "--out", out, "--remap", "x", status=2)
