"""A project remembers what made its objects and where it looked, whichever folder it is measured into."""

import pandas as pd
import pytest
import shapely

from qupath.projects import discs, in_qupath, make_project, write_slide
from trephine.analysis.batch import analyze
from trephine.analysis.review import measure
from trephine.objects.feature import Feature
from trephine.qupath.run import run_script
from trephine.settings import Settings

pytestmark = pytest.mark.usefixtures("qupath")

LEFT_HALF = Feature(shapely.box(0, 0, 200, 300), classification="Tissue Boundaries")
ARTIFACT = Feature(shapely.box(0, 240, 200, 300), classification="Artifact")
RESIZE = """getAnnotationObjects().find { it.pathClass.name == 'Tissue Boundaries' }.ROI =
    ROIs.createRectangleROI(0, 0, width, 300, ImagePlane.getDefaultPlane()); 0"""


@pytest.fixture
def half(tmp_path):
    slide = write_slide(tmp_path / "core.tif", discs(), annotations=[LEFT_HALF, ARTIFACT])
    return make_project(tmp_path / "project", slide)


def test_another_folder_gets_the_same_row(tmp_path):
    marrow = Feature(LEFT_HALF.geometry, classification="Marrow")
    project = make_project(tmp_path / "project", write_slide(tmp_path / "core.tif", discs(), annotations=[marrow]))
    settings = Settings(cell_expansion_um=3, dense_cluster_gap_um=5)
    analysed = analyze(project, tmp_path / "first", mpp=0.45, roi_class="Marrow", settings=settings).table
    for folder in "second", "third":
        measured = measure(project, tmp_path / folder).table
        pd.testing.assert_frame_equal(measured.drop(columns="reviewed"), analysed.drop(columns="reviewed"), rtol=1e-4)
    assert measured.loc[0, ["method", "settings_hash", "mpp"]].tolist() == ["network", settings.hash, 0.45]


def test_the_scripts_say_what_made_the_objects_that_replace_a_folders_own(half, tmp_path):
    results = half.parent / "trephine-results"
    analysed = analyze(half, results, write_back=False).table.loc[0]
    run_script(half, "import")
    assert measure(half, tmp_path / "other").table.loc[0, "model_hash"] == analysed["model_hash"]
    run_script(half, "cellularity")
    (row,) = measure(half, results).rows
    assert (row["method"], row["model_hash"], row["bone_share"]) == ("watershed", "", None)
    assert analyze(half, results).table.loc[0, "method"] == "network"


def test_tissue_that_was_not_analysed_is_refused_in_any_folder(half, tmp_path):
    run_script(half, "cellularity")
    in_qupath(half, RESIZE, width=400)
    assert "56% of its ROIs lies outside" in measure(half, tmp_path / "R").failed["core"]
    for width in 100, 200:
        in_qupath(half, RESIZE, width=width)
        assert measure(half, tmp_path / "R").table.loc[0, "roi_area_mm2"] == pytest.approx(width * 240 * 0.25e-6)
    in_qupath(half, "removeObjects(getAnnotationObjects().findAll { it.pathClass.name == 'Artifact' }, true); 0")
    assert "20% of its ROIs lies outside" in measure(half, tmp_path / "R").failed["core"]


def test_an_image_that_does_not_say_is_measured_by_what_the_folder_knows(half, tmp_path):
    cells = analyze(half, tmp_path / "R", method="watershed").table.loc[0, "n_cells"]
    in_qupath(
        half,
        """def key = 'Trephine manifest: marrow', data = getCurrentImageData()
        def manifest = com.google.gson.JsonParser.parseString(data.getProperty(key)).getAsJsonObject()
        manifest.remove('origin')
        data.setProperty(key, manifest.toString()); 0""",
    )
    for folder, method in ("R", "watershed"), ("other", "unknown"):
        assert measure(half, tmp_path / folder).table.loc[0, ["method", "n_cells"]].tolist() == [method, cells]
    in_qupath(half, RESIZE, width=400)
    assert "56% of its ROIs lies outside" in measure(half, tmp_path / "R").failed["core"]
