"""From the shell, with and without a working QuPath."""

import os

import pandas as pd
import pytest

from qupath.projects import AWKWARD, TISSUE, discs, in_qupath, make_project, objects_in, of_class, write_slide
from support import shared, trephine
from trephine.analysis.batch import analyze
from trephine.analysis.review import measure
from trephine.errors import UsageError
from trephine.qupath.create import create_project

COUNTS = ["n_cells", "n_megakaryocytes", "n_adipocytes"]


def test_real_fields_give_the_same_counts_in_a_project(qupath, tmp_path):
    fields = shared("data/marrow-fields")
    trephine("qupath", "create", fields, "--out", tmp_path / "project")
    trephine("analyze", tmp_path / "project", "--out", tmp_path / "from project")
    from_project = pd.read_csv(tmp_path / "from project" / "slides.csv")
    from_files = analyze(fields, tmp_path / "from files").table
    assert from_project[["slide", *COUNTS]].to_numpy().tolist() == from_files[["slide", *COUNTS]].to_numpy().tolist()
    for image, row in from_project.iterrows():
        roi, *found = objects_in(tmp_path / "project" / "project.qpproj", image)
        small, large, fat = (len(of_class(found, name)) for name in ("Myeloid cell", "Megakaryocyte", "Adipocyte"))
        assert [small + large, large, fat] == list(row[COUNTS])
        assert {one["parent"] for one in found} == {roi["id"]}
        assert roi["properties"]["measurements"]["Trephine: n_cells"] == row["n_cells"] > 100


@pytest.mark.parametrize("annotations", [[TISSUE], []], ids=["drawn ROI", "detected ROI"])
def test_measure_counts_what_the_user_reviewed(qupath, tmp_path, annotations):
    project = make_project(tmp_path / "project", write_slide(tmp_path / "core.tif", discs(), annotations=annotations))
    (before,) = analyze(project, tmp_path / "R", method="watershed").table.to_dict("records")
    in_qupath(
        project,
        """
        def at = { x, y -> getCellObjects().find { it.nucleusROI.contains(2 * x, 2 * y) } }
        getCurrentHierarchy().removeObject(at(104, 20), true)
        at(116, 20).pathClass = getPathClass('Megakaryocyte')
        def overFourCells = ROIs.createRectangleROI(2 * 146, 2 * 14, 48, 48, ImagePlane.getDefaultPlane())
        addObject(PathObjects.createAnnotationObject(overFourCells, getPathClass('Megakaryocyte')))""",
    )
    reviewed = objects_in(project)
    (after,) = measure(project, tmp_path / "R").table.to_dict("records")
    assert (after["n_cells"], after["n_megakaryocytes"], after["reviewed"]) == (before["n_cells"] - 1 - 4 + 1, 2, True)
    roi, *rest = objects_in(project)
    assert (roi["properties"]["measurements"]["Trephine: n_megakaryocytes"], rest) == (2, reviewed[1:])
    assert "have been edited" in analyze(project, tmp_path / "R", method="watershed").failed["core"]
    assert analyze(project, tmp_path / "R", method="watershed", overwrite=True).failed == {}
    assert len(of_class(objects_in(project), "Myeloid cell")) == before["n_cells"]


def test_run_gives_a_status_for_each_image(qupath, tmp_path):
    slides = (
        write_slide(tmp_path / "drawn.tif", discs(), annotations=[TISSUE]),
        write_slide(tmp_path / "bare.tif", discs()),
    )
    project = make_project(tmp_path / AWKWARD, *slides)
    done = trephine("qupath", "run", project, "cellularity", "--set", 'adipocytes={"minAreaUm2": 2500}', status=1)
    assert "ok      drawn.tif (entry 1)\nfailed  bare.tif (entry 2)\n1 ok, 1 failed." in done.stdout
    assert "bare.tif has no Tissue Boundaries" in done.stderr
    assert len(of_class(objects_in(project), "Adipocyte")) == 1


def test_create_leaves_out_bad_slides_and_never_overwrites(qupath, tmp_path):
    write_slide(tmp_path / "good.tif", discs(), mpp=None)
    write_slide(tmp_path / "bad geojson.tif", discs()).with_suffix(".geojson").write_text("[{")
    (tmp_path / "bad slide.svs").write_text("no slide")
    outcomes = create_project(tmp_path, tmp_path / "project", mpp=0.3)
    assert [outcome.error.partition(": ")[0] for outcome in outcomes] == [
        *(str(tmp_path / name) for name in ("bad geojson.geojson", "bad slide.svs")),
        "",
    ]
    seen = "[getProject().imageList*.imageName, getCurrentServer().pixelCalibration.pixelWidthMicrons]"
    assert in_qupath(tmp_path / "project" / "project.qpproj", seen) == [["good.tif"], 0.3]
    with pytest.raises(UsageError, match="exists already"):
        create_project(tmp_path, tmp_path / "project")


def test_without_qupath_slides_work_and_a_project_is_told_how_to_install(tmp_path):
    without = {"env": os.environ | {"PAQUO_QUPATH_DIR": str(tmp_path)}}
    trephine(
        "analyze",
        write_slide(tmp_path / "slide.tif", discs(), annotations=[TISSUE]),
        "--out",
        tmp_path / "R",
        **without,
    )
    (tmp_path / "project.qpproj").write_text("{}")
    assert "Install QuPath" in trephine("analyze", tmp_path, "--out", tmp_path / "R", status=1, **without).stderr
    trephine("qupath", "install-scripts", tmp_path, **without)
    assert "def python = 'python'" not in (tmp_path / "scripts" / "Trephine_3_Analyse.groovy").read_text()
    report = trephine("doctor", **without).stdout
    assert [line.split()[0] for line in report.splitlines()] == ["ok", "ok", "ok", "absent", "Install"]


def test_doctor_survives_a_java_that_ends_the_process(qupath):
    assert "ok       Java: " in trephine("doctor").stdout
    report = trephine("doctor", status=1, env=os.environ | {"JAVA_TOOL_OPTIONS": "-Xmx1k"}).stdout
    assert "broken   Java: Error occurred during initialization of VM" in report
    assert "Unset JAVA_TOOL_OPTIONS" in report
