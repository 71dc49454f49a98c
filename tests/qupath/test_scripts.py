"""The scripts as a pathologist runs them, from preparing an image to exporting it."""

import csv
import json
import os
import shutil
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely

from qupath.projects import (
    AWKWARD,
    TISSUE,
    cells,
    discs,
    entry_of,
    in_qupath,
    make_project,
    objects_in,
    of_class,
    snapshot,
    write_back,
    write_slide,
)
from trephine.analysis.batch import analyze
from trephine.errors import InputError, UsageError
from trephine.qupath.run import run_script
from trephine.qupath.scripting import install_scripts
from trephine_models.simulator.marrow import Marrow, simulate_section

pytestmark = pytest.mark.usefixtures("qupath")
posix = pytest.mark.skipif(sys.platform == "win32", reason="stands a shell script in for Python")


def script(project, number):
    (path,) = (project.parent / "scripts").glob(f"Trephine_{number}_*.groovy")
    return path


def errors(outcomes):
    return [outcome.error for outcome in outcomes]


def fake_python(folder, commands):
    (folder / "python").write_text(f"#!/bin/sh\n{commands}\n")
    (folder / "python").chmod(0o755)
    return str(folder / "python")


def test_prepare_proposes_what_is_lacking_and_keeps_what_is_there(tmp_path):
    pixels = np.pad(discs(size_um=(400, 300)), ((100, 600), (100, 100), (0, 0)), constant_values=240)
    project = make_project(tmp_path / "project", write_slide(tmp_path / "core.tif", pixels))
    in_qupath(
        project,
        """setImageType('BRIGHTFIELD_OTHER')
        addObject(PathObjects.createAnnotationObject(ROIs.createLineROI(0, 0, 9, 9, ImagePlane.getDefaultPlane())))
        getProject().setPathClasses([getPathClass('Tumor'), getPathClass('BG')])""",
    )
    (line,) = objects_in(project)
    for _ in range(2):
        assert errors(run_script(project, "prepare")) == [""]
    kept, tissue, glass = objects_in(project)
    assert (kept, [tissue], [glass]) == (line, of_class([tissue], "Tissue Boundaries"), of_class([glass], "Background"))
    truth = shapely.box(100, 100, 900, 700)
    assert shapely.geometry.shape(tissue["geometry"]).symmetric_difference(truth).area < 0.08 * truth.area
    assert shapely.geometry.shape(glass["geometry"]).disjoint(truth)
    kind, names = in_qupath(project, "[getCurrentImageData().imageType, getProject().pathClasses*.toString()]")
    assert (kind, names[:3], len(names)) == ("BRIGHTFIELD_H_E", ["Tumor", "BG", "Tissue Boundaries"], 8)


def test_analyse_uses_unsaved_rois_and_changes_only_the_live_hierarchy(tmp_path):
    pixels = simulate_section(Marrow(bone_share=0), (400, 500), 0.5, seed=1).pixels
    folder = tmp_path / AWKWARD
    project = make_project(folder / "project", write_slide(folder / f"{AWKWARD}.tif", pixels, annotations=[TISSUE]))
    before = snapshot(project.parent / "data"), project.read_bytes()
    path = script(project, 3)
    live = in_qupath(
        project,
        "def drawn = getAnnotationObjects()[0]\n"
        "drawn.ROI = ROIs.createRectangleROI(200, 100, 300, 300, ImagePlane.getDefaultPlane())\n"
        f"{path.read_text()}\n"
        "def found = getCellObjects()\n"
        "[drawn.measurements, found.count { it.parent == drawn }, found*.nucleusROI*.centroidX.min()]",
        file=path,
        save=False,
    )
    (row,) = pd.read_csv(project.parent / "trephine-results" / "slides.csv").to_dict("records")
    assert (row["method"], row["roi_area_mm2"]) == ("network", pytest.approx(0.15**2))
    assert live[0]["Trephine: n_cells"] == live[1] == row["n_cells"] > 20
    assert live[2] >= 200
    assert (snapshot(project.parent / "data"), project.read_bytes()) == before
    # The shell knows the image as the same slide.
    assert analyze(project, project.parent / "trephine-results", write_back=False).done == [row["slide"]]


@posix
def test_analyse_shows_progress_and_pythons_error(project, tmp_path, capfd):
    python = fake_python(tmp_path, "echo '[1/9] Detecting' >&2; echo 'Error: core: has no pixel size.' >&2; exit 1")
    before = snapshot(project.parent)
    assert errors(run_script(project, "analyse", settings={"python": python})) == ["core: has no pixel size."]
    assert "[1/9] Detecting" in capfd.readouterr().out
    assert "install-scripts" in errors(run_script(project, "analyse", settings={"python": str(tmp_path / "gone")}))[0]
    assert snapshot(project.parent) == before


@posix
def test_interrupting_the_script_stops_python(project, tmp_path):
    python = fake_python(tmp_path, f"echo $$ > '{tmp_path}/pid'; echo started; exec sleep 600")
    told = in_qupath(
        project,
        """
        try {
            def settings = [python: python, results: 'results', options: []]
            trephine_library.Results.analyse(settings, getCurrentImageData()) { Thread.currentThread().interrupt() }
        } catch (trephine_library.Refusal refusal) {
            def minutes = java.util.concurrent.TimeUnit.MINUTES
            ProcessHandle.of(new File(pid).text as long).ifPresent { it.onExit().get(1, minutes) }
            refusal.message
        }""",
        python=python,
        pid=str(tmp_path / "pid"),
    )
    assert told.startswith("Cancelled")
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_results_are_dropped_if_the_rois_change_meanwhile(project):
    told = in_qupath(
        project,
        """
        def settings = [adipocytes: [maxDarkness: 0.2, minAreaUm2: 300, maxAreaUm2: 9000, minCircularity: 0.3],
                        overwrite: false, cells: [:], megakaryocytes: [minEccentricity: 1, minCaliperUm: 99]]
        def roi = getAnnotationObjects()[0]
        try {
            trephine_library.Cellularity.run(settings, getCurrentImageData()) { roi.ROI = roi.ROI.translate(1, 0) }
        } catch (trephine_library.Refusal refusal) {
            refusal.message
        }""",
    )
    assert "changed during the analysis" in told
    assert len(objects_in(project)) == 1


def test_import_finds_each_images_results_by_its_pixels(tmp_path):
    slides = [
        write_slide(tmp_path / "a" / "HE.tif", discs(), annotations=[TISSUE]),
        write_slide(tmp_path / "b" / "HE.tif", discs(fat=[], nuclei=[(20, 20), (90, 90)])),
        write_slide(tmp_path / "c" / "HE.tif", discs(fat=[])),
    ]
    table = analyze(slides[1::-1], tmp_path / "results", method="watershed").table
    project = make_project(tmp_path / "project", *slides)
    first, second, third = errors(run_script(project, "import", settings={"results": str(tmp_path / "results")}))
    assert (first, second, "holds no results for HE.tif" in third) == ("", "", True)
    for image, expected in enumerate(table["n_cells"][::-1]):
        (roi,) = of_class(objects_in(project, image), "Tissue Boundaries")
        assert roi["properties"]["measurements"]["Trephine: n_cells"] == expected
        assert [one["parent"] for one in of_class(objects_in(project, image), "Myeloid cell")] == [roi["id"]] * expected
    assert [len(entry_of(project, image).annotations()) for image in (0, 1)] == [1, 0]


def test_import_refuses_results_of_other_rois_and_scripts_refuse_edits(project):
    analyze(project, project.parent / "trephine-results", method="watershed")
    in_qupath(project, "def roi = getAnnotationObjects()[0]; roi.ROI = roi.ROI.translate(30, 0); 0")
    assert "an ROI has been reshaped" in errors(run_script(project, "import"))[0]
    in_qupath(project, "getCurrentHierarchy().removeObject(getCellObjects()[0], true)")
    for name in ("import", "analyse"):
        assert "edited (1 deleted)" in errors(run_script(project, name))[0]


def test_export_keeps_namesakes_apart_and_text_as_text(project):
    write_back(entry_of(project), cells(3))
    in_qupath(
        project,
        "getAnnotationObjects()[0].name = '=1+1, \"é\"'; getProject().addDuplicate(getProjectEntry(), false); 0",
    )
    before = snapshot(project.parent / "data")
    assert errors(run_script(project, "export")) == ["", ""]
    first, second = sorted((project.parent / "trephine-export").iterdir())
    assert [len(json.loads(next(folder.glob("*.geojson")).read_bytes())["features"]) for folder in (first, second)] == [
        4,
        0,
    ]
    (row,) = csv.DictReader((first / "annotations.csv").read_text("utf-8-sig").splitlines())
    assert (row["name"], float(row["Trephine: n_cells"]), float(row["area_px2"])) == ('\'=1+1, "é"', 3, 400 * 300)
    assert list(pd.read_csv(first / "detections.csv")["parent_id"]) == [row["id"]] * 3
    assert snapshot(project.parent / "data") == before


def test_export_keeps_the_order_of_measurements(project):
    names = [f"{letter} µm" for letter in "qwertyuiop"]
    write_back(entry_of(project), [replace(cells(1)[0], measurements=dict.fromkeys(names, 1.5))])
    assert errors(run_script(project, "export", settings={"folder": 2024})) == [""]
    (table,) = project.parent.glob("2024/*/detections.csv")
    assert list(pd.read_csv(table).iloc[0, 7:].items()) == [(name, 1.5) for name in names]


@pytest.mark.parametrize(
    ("name", "settings", "told"),
    [
        ("cellularity", {"adipocytes": {"minArea": 500}}, "`adipocytes` takes a number for each of maxDarkness"),
        ("cellularity", {"adipocytes": 500}, "`adipocytes` takes a number for each"),
        ("cellularity", {"megakaryocytes": {"minCaliperUm": "big"}}, "`megakaryocytes` takes a number for each"),
        ("cellularity", {"cells": {"treshold": 0.2}}, "`cells` holds treshold: 0.2"),
        ("cellularity", {"cells": {"threshold": "high"}}, "`cells` holds threshold: high"),
        ("cellularity", {"cells": 0.2}, "`cells` takes"),
        ("analyse", {"options": "--mpp 0.5"}, "`options` takes a list"),
    ],
)
def test_a_slip_in_a_setting_is_named(project, name, settings, told):
    assert told in errors(run_script(project, name, settings=settings))[0]


def test_a_setting_with_a_comment_can_be_changed(project, tmp_path):
    (tmp_path / "own.groovy").write_text(
        "def sizes = [a: 1, b: 2]  // In µm.\ndef dry = true  // Or false.\n"
        "getProjectEntry().putMetadataValue('sizes', sizes.toString())",
        encoding="utf-8",
    )
    assert errors(run_script(project, tmp_path / "own.groovy", settings={"sizes": {"b": 3}})) == [""]
    assert in_qupath(project, "getProjectEntry().getMetadataValue('sizes')") == "[a:1, b:3]"
    with pytest.raises(UsageError, match="true or false"):
        run_script(project, tmp_path / "own.groovy", settings={"dry": "no"})


def test_a_removed_image_and_an_empty_project_are_named(project, tmp_path):
    in_qupath(project, "getProject().addDuplicate(getProjectEntry(), true); 0")
    (tmp_path / "own.groovy").write_text("project.removeImage(project.imageList.last(), false); project.syncChanges()")
    assert errors(run_script(project, tmp_path / "own.groovy")) == ["", "has been removed from the project."]
    run_script(project, tmp_path / "own.groovy")
    with pytest.raises(InputError, match="holds no images"):
        run_script(project, "export")


def test_a_script_that_fails_changes_nothing_and_the_other_images_go_on(project, tmp_path):
    in_qupath(project, "getProject().addDuplicate(getProjectEntry(), true); 0")
    (tmp_path / "own.groovy").write_text(
        "getAnnotationObjects()[0].name = 'Seen'\n"
        "getProjectEntry().putMetadataValue('seen', 'yes')\n"
        "if (getProjectEntry().getID() == '1') throw new IllegalStateException('no good')"
    )
    assert errors(run_script(project, tmp_path / "own.groovy")) == [
        "QuPath failed with IllegalStateException: no good",
        "",
    ]
    seen = "[getAnnotationObjects()[0].name, getProjectEntry().getMetadataMap()]"
    assert [in_qupath(project, seen, image=image) for image in (0, 1)] == [["Core", {}], ["Seen", {"seen": "yes"}]]

    (tmp_path / "own.groovy").write_text("getProjectEntry().saveImageData(getCurrentImageData())")
    assert errors(run_script(project, tmp_path / "own.groovy")) == ["", ""]
    (tmp_path / "own.groovy").write_text("def (")
    with pytest.raises(InputError, match=r"own\.groovy: .*\n.*line 1"):
        run_script(project, tmp_path / "own.groovy")
    with pytest.raises(UsageError, match="no setting `overwrit`"):
        run_script(project, "cellularity", settings={"overwrit": True})
    with pytest.raises(UsageError, match="true or false"):
        run_script(project, "cellularity", settings={"overwrite": "no"})


def test_settings_stay_text_in_groovy(project, tmp_path):
    text = 'C:\\users\\new\\101\\u0027\\\\u0041\\\n ${1/0} $x \'); throw null; (\'\n\r\t\\ é 🦴 """ /* \\'
    (tmp_path / "own.groovy").write_text("def text = ''\ngetProjectEntry().putMetadataValue('text', text)")
    assert errors(run_script(project, tmp_path / "own.groovy", settings={"text": text})) == [""]
    assert in_qupath(project, "getProjectEntry().getMetadataValue('text')") == text


def test_installing_again_keeps_a_changed_script_and_a_moved_project_runs(project, tmp_path):
    changed = script(project, 4).read_text().replace("trephine-export", "elsewhere")
    script(project, 4).write_text(changed)
    assert len(install_scripts(project.parent)) == 5
    assert [old.read_text() for old in (project.parent / "scripts").glob("*.old")] == [changed]
    moved = shutil.move(project.parent, tmp_path / "moved") / project.name
    in_qupath(moved, script(moved, 4).read_text(), file=script(moved, 4))
    assert len(list((moved.parent / "trephine-export").glob("*/*"))) == 3
