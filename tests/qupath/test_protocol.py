"""The cellularity script, which is also `--method watershed`."""

import json
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from scipy.spatial.distance import cdist

from qupath.projects import (
    FAT_UM,
    NUCLEI_UM,
    TISSUE,
    centres,
    discs,
    in_qupath,
    make_project,
    objects_in,
    of_class,
    write_slide,
)
from support import shared
from trephine.analysis.batch import analyze
from trephine.analysis.review import measure
from trephine.objects import classes
from trephine.objects.feature import Feature
from trephine.qupath.run import run_script

pytestmark = pytest.mark.usefixtures("qupath")


def run_protocol(folder, *slides):
    project = make_project(folder / "project", *slides)
    assert [outcome.error for outcome in run_script(project, "cellularity")] == [""] * len(slides)
    return project


def shown(project, image=0):
    """The measurements on each ROI, by its name."""
    rois = of_class(objects_in(project, image), "Tissue Boundaries")
    return {
        roi["properties"]["name"]: {
            k.removeprefix("Trephine: "): v for k, v in roi["properties"]["measurements"].items()
        }
        for roi in rois
    }


def whole(pixels):
    return replace(TISSUE, geometry=shapely.box(0, 0, *pixels.shape[1::-1]))


def test_fat_and_nuclei_on_real_marrow(tmp_path):
    assert analyze(shared("data/marrow-fields"), tmp_path, method="watershed").failed == {}
    score = json.loads(subprocess.check_output([sys.executable, shared("tools/score_fields.py"), tmp_path]))
    assert score["fat_error_mean"] <= 0.05
    assert score["nucleus_f1"] >= 0.83


def test_groovy_and_python_give_one_cellularity(tmp_path):
    pixels = tifffile.imread(shared("data/marrow-fields/graz_0001_01.tif"))
    annotations = [
        replace(TISSUE, geometry=shapely.Point(500, 500).buffer(560).difference(shapely.box(100, 400, 250, 500))),
        replace(TISSUE, geometry=shapely.box(700, 300, 1200, 1100), name="Overlapping"),
        Feature(shapely.Point(750, 400).buffer(130), classification="artefact"),
    ]
    project = run_protocol(tmp_path, write_slide(tmp_path / "field.tif", pixels, 0.25, annotations))
    in_groovy = shown(project)
    assert measure(project, tmp_path / "results", write_back=False).failed == {}
    in_python = pd.read_csv(tmp_path / "results" / "rois.csv").set_index("roi")
    for name, values in in_groovy.items():
        assert 0.3 < values["cellularity"] < 0.9
        assert values == pytest.approx(in_python.loc[name, list(values)].to_dict(), abs=1e-4)
    assert cdist(centres(of_class(objects_in(project), "Myeloid cell")), [(750, 400)]).min() > 129


def test_results_do_not_depend_on_the_scanners_resolution(tmp_path):
    fine = tifffile.imread(shared("data/marrow-fields/graz_0002_02.tif"))
    sizes = {
        mpp: cv2.resize(fine, None, fx=0.25 / mpp, fy=0.25 / mpp, interpolation=cv2.INTER_AREA)
        for mpp in (0.25, 0.5, 0.6)
    }
    project = run_protocol(
        tmp_path, *(write_slide(tmp_path / f"at{mpp}.tif", one, mpp, [whole(one)]) for mpp, one in sizes.items())
    )
    first, *others = (shown(project, image)["Core"] for image in range(3))
    for other in others:
        assert other["cellularity"] == pytest.approx(first["cellularity"], abs=0.02)
        assert other["n_cells"] == pytest.approx(first["n_cells"], rel=0.08)


def test_background_corrects_the_white_point(tmp_path):
    patch, slides = Feature(shapely.box(90, 90, 110, 110), classification="BG"), []
    for name, glass, extra in (
        ("bright", (250,) * 3, [patch]),
        ("dim", (190, 170, 150), [patch]),
        ("uncorrected", (190, 170, 150), []),
    ):
        pixels = discs(glass=glass)
        pixels[:7] = 255  # Padding, which without a Background passes for the glass.
        slides.append(write_slide(tmp_path / f"{name}.tif", pixels, annotations=[TISSUE, *extra]))
    project = run_protocol(tmp_path, *slides)
    bright, dim, uncorrected = (shown(project, image)["Core"] for image in range(3))
    assert bright["fat_share"] == pytest.approx(sum(np.pi * r**2 for *_, r in FAT_UM) / (200 * 150), abs=0.005)
    assert bright["n_cells"] == len(NUCLEI_UM)
    assert dim == pytest.approx(bright, abs=0.02)
    assert uncorrected["fat_share"] < 0.03


def test_objects_on_tile_seams_appear_once_and_tears_and_specks_are_not_fat(tmp_path):
    fat = [(x, 50, 25) for x in range(64, 1650, 60)]
    touching, tear, speck = [(100, 150, 25), (145, 150, 25)], (500, 190, 95), (300, 150, 7)
    nuclei = [(x, 10) for x in range(8, 1700, 12)]
    pixels = discs(size_um=(1700, 300), fat=[*fat, *touching, tear, speck], nuclei=nuclei)
    found = objects_in(run_protocol(tmp_path, write_slide(tmp_path / "long.tif", pixels, annotations=[whole(pixels)])))
    for name, expected in (("Adipocyte", [spot[:2] for spot in fat + touching]), ("Myeloid cell", nuclei)):
        assert len(of_class(found, name)) == len(expected)
        assert cdist(expected, centres(of_class(found, name)) / 2).min(axis=1).max() < 1.5


def test_the_papers_rule_calls_long_nuclei_megakaryocytes(tmp_path):
    pixels = discs(fat=[], nuclei=[(30, 30)])
    cv2.ellipse(pixels, (200, 150), (24, 10), 30, 0, 360, (70, 50, 120), -1)
    found = objects_in(run_protocol(tmp_path, write_slide(tmp_path / "one.tif", pixels, annotations=[TISSUE])))
    assert centres(of_class(found, "Megakaryocyte")) == pytest.approx(np.array([[200.5, 150.5]]), abs=1)
    assert len(of_class(found, "Myeloid cell")) == 1
    assert "Trephine: cellularity" not in found[0]["properties"]["measurements"]


def test_the_script_keeps_the_users_work_and_refuses_edits(project):
    in_qupath(
        project, "def roi = getAnnotationObjects()[0]; roi.addChildObject(PathObjects.createDetectionObject(roi.ROI))"
    )
    roi, detection = objects_in(project)
    for _ in range(2):
        assert run_script(project, "2")[0].error == ""
    after = objects_in(project)
    assert (detection in after, "isLocked" in after[0]["properties"], after[0]["id"]) == (True, False, roi["id"])
    assert len(after) == 2 + len(NUCLEI_UM) + len(FAT_UM)

    in_qupath(project, "getCellObjects()[0].pathClass = getPathClass('Megakaryocyte'); 0")
    assert "have been edited" in run_script(project, "2")[0].error
    assert run_script(project, "2", settings={"overwrite": True, "adipocytes": {"minAreaUm2": 2500}})[0].error == ""
    assert [len(of_class(objects_in(project), name)) for name in ("Megakaryocyte", "Adipocyte")] == [0, 1]
    (backup,) = (project.parent / "trephine-backups").iterdir()
    assert len(of_class(json.loads(backup.read_bytes())["features"], "Megakaryocyte")) == 1


def test_groovy_knows_the_classes_as_python_does(project):
    spellings = ["BG", "artefact", "tissue  BOUNDARY", "megakaryocyte: dwarf", "Tumor", *classes.DETECTED]
    groovy = """import trephine_library.Classes
        [Classes.COLOURS, names.split(',').collect { Classes.known(getPathClass(it)) }]"""
    colours, known = in_qupath(project, groovy, names=",".join(spellings), save=False)
    assert colours == {name: list(classes.COLOURS[name]) for name in colours}
    assert known == [classes.known_class(name) for name in spellings]
