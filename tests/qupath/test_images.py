"""Coordinates and pixel sizes are QuPath's, however an entry shows its file."""

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from scipy.spatial.distance import cdist

from qupath.projects import (
    AWKWARD,
    NUCLEI_UM,
    centres,
    discs,
    entry_of,
    in_qupath,
    make_project,
    objects_in,
    of_class,
    snapshot,
    write_slide,
)
from slides.writers import write_mrxs
from support import shared
from trephine.analysis.batch import analyze
from trephine.errors import SlideError
from trephine.objects.geojson import read_features
from trephine.qupath.image import Image
from trephine.qupath.run import run_script
from trephine.slides.open import open_slide
from trephine.workspaces.project import open_project

ADD_VIEWS = """
def whole = getCurrentServer(), from = { new TransformedServerBuilder(whole) }
[
    from().crop(ImageRegion.createInstance(100, 60, 260, 200, 0, 0)).build(),
    from().rotate(RotatedImageServer.Rotation.ROTATE_90).build(),
    ImageServers.buildServer(new File(mrxs).toURI(), '--no-crop'),
].each { getProject().addImage(it.getBuilder()).setImageName('One name') }
null
"""
NUCLEI = np.array(NUCLEI_UM) * 2
FINE = discs(0.25)[:576, :768]
UNCROPPED = np.pad(FINE, ((192, 256), (128, 128), (0, 0)), constant_values=255)
VIEWS = {
    "plain": (discs(), NUCLEI),
    "bounds": (FINE, NUCLEI * 2),
    "first series": (discs()[::-1], NUCLEI * (1, -1) + (0, 300)),
    "second series": (discs()[:, ::-1], NUCLEI * (-1, 1) + (400, 0)),
    "cropped": (discs()[60:260, 100:360], NUCLEI - (100, 60)),
    "rotated": (np.rot90(discs(), -1), NUCLEI[:, ::-1] * (-1, 1) + (300, 0)),
    "no crop": (UNCROPPED, NUCLEI * 2 + (128, 192)),
}


@pytest.fixture(scope="module")
def views(qupath, tmp_path_factory):
    """A project with an entry for each of `VIEWS`, analysed in the tissue that Trephine finds."""
    folder = tmp_path_factory.mktemp("views")
    with tifffile.TiffWriter(folder / "two.ome.tif") as tiff:
        for name in ("first series", "second series"):
            tiff.write(VIEWS[name][0], photometric="rgb", metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5})
    mrxs = write_mrxs(folder / "bounds.mrxs", FINE, (2, 3))
    project = make_project(folder / "project", write_slide(folder / "plain.tif", discs()), mrxs, folder / "two.ome.tif")
    in_qupath(project, ADD_VIEWS, mrxs=str(mrxs))
    outcome = analyze(project, folder / "results", method="watershed")
    assert (outcome.failed, len(set(outcome.done))) == ({}, len(VIEWS))
    return project


@pytest.mark.parametrize("view", VIEWS)
def test_pixels_are_those_that_qupath_shows(views, view):
    expected = VIEWS[view][0]
    with entry_of(views, list(VIEWS).index(view)).open_slide() as slide:
        assert slide.size_px == expected.shape[1::-1]
        assert np.array_equal(slide.read((0, 0, *slide.size_px), slide.size_px), expected)
        half = slide.read((40, 40, 200, 200), (80, 80))
        assert np.abs(half - expected[40:200, 40:200].reshape(80, 2, 80, 2, 3).mean((1, 3))).mean() < 2
        assert slide.pixel_size_um[0] == pytest.approx(0.25 if view in ("bounds", "no crop") else 0.5)


def test_thumbnails_show_their_images(views):
    for entry, (expected, _) in zip(range(1, 5), VIEWS.values(), strict=False):
        thumbnail = cv2.imread(str(views.parent / "data" / str(entry) / "thumbnail.jpg"))[..., ::-1]
        assert np.abs(thumbnail - expected.astype(int)).mean() < 6  # JPEG accounts for about 4.


@pytest.mark.parametrize("view", VIEWS)
def test_objects_land_on_their_pixels(views, view):
    found = centres(of_class(objects_in(views, list(VIEWS).index(view)), "Myeloid cell"))
    off = cdist(found, VIEWS[view][1]).min(axis=1)
    assert len(found) > 50
    assert np.quantile(off, 0.8) < 1


def test_a_slide_file_with_bounds_gives_the_objects_of_its_project(views, tmp_path):
    analyze(views.parents[1] / "bounds.mrxs", tmp_path, method="watershed")
    from_file = [one.nucleus for one in read_features(tmp_path / "bounds" / "detections.geojson") if one.nucleus]
    from_project = centres(of_class(objects_in(views, 1), "Myeloid cell"))
    assert len(from_file) == len(from_project)
    assert cdist(shapely.get_coordinates(shapely.centroid(from_file)), from_project).min(axis=1).max() < 0.01


def test_a_script_analyses_a_rotated_image_where_it_is(views):
    rotated = list(VIEWS).index("rotated")
    script = (views.parent / "scripts" / "Trephine_3_Analyse.groovy").read_text()
    script = script.replace("def options = []", "def options = ['--method', 'watershed']")
    found = in_qupath(
        views,
        f"getCurrentHierarchy().clearAll()\n{script.replace('= false', '= true')}\ngetCellObjects()",
        image=rotated,
        save=False,
    )
    assert len(found) == len(NUCLEI)
    assert cdist(centres(found), VIEWS["rotated"][1]).min(axis=1).max() < 1


def test_tiles_are_kept_on_request_and_never_from_an_earlier_file(qupath, tmp_path):
    def grey_and_kept(level, **options):
        slide = write_slide(tmp_path / "a.tif", np.full((256, 256, 3), level, np.uint8))
        with Image.all_in(slide)[0].open_server(**options) as server:
            grey = server.readRegion(1.0, 0, 0, 256, 256).getRGB(9, 9) & 0xFF
            return grey, all(server.getCachedTile(tile) for tile in server.getTileRequestManager().getAllTileRequests())

    assert grey_and_kept(200, keep_tiles=True) == (200, True)
    assert grey_and_kept(210, keep_tiles=True) == (210, True)
    assert grey_and_kept(220) == (220, False)


def test_qupaths_calibration_comes_before_the_files(project, tmp_path):
    (tmp_path / "calibrate.groovy").write_text("setPixelSizeMicrons(0.4, 0.45)")
    assert run_script(project, tmp_path / "calibrate.groovy")[0].error == ""
    with entry_of(project).open_slide() as slide, open_slide(slide.path) as file:
        assert (slide.pixel_size_um, file.pixel_size_um) == ((0.4, 0.45), (0.5, 0.5))


def test_a_screen_resolution_is_not_a_pixel_size(qupath, tmp_path):
    project = make_project(tmp_path / "project", write_slide(tmp_path / "photo.tif", discs(), mpp=25400 / 72))
    with entry_of(project).open_slide() as slide:
        assert slide.pixel_size_um is None


def test_stacks_and_fluorescence_are_refused_by_name(qupath, tmp_path):
    files = shared("data/qupath-files")
    project = make_project(tmp_path / "project", files / "cells-2z.ome.tif", files / "cells-gray16.tif")
    failed = analyze(project, tmp_path / "results", method="watershed").failed
    assert "2 z-planes" in failed["cells-2z"]
    assert "not a brightfield RGB" in failed["cells-gray16"]
    stack, grey = run_script(project, "cellularity")
    assert "2 z-planes" in stack.error
    assert "not a brightfield RGB" in grey.error


def test_moved_images_are_listed_first_and_found_by_remapping(qupath, tmp_path):
    old, new = tmp_path / f"old {AWKWARD}", tmp_path / "new é"
    stays = write_slide(tmp_path / f"old {AWKWARD} too" / "stays.tif", discs())
    project = make_project(tmp_path / "project", stays, write_slide(old / "moves.tif", discs()))
    old.rename(new)
    before, told = snapshot(project.parent), []
    outcome = analyze(
        project, tmp_path / "R", method="watershed", write_back=False, progress=lambda task, *_: told.append(task)
    )
    assert told[0] == f"Missing: {old / 'moves.tif'}"
    assert (outcome.done, "--remap" in outcome.failed["moves"]) == (["stays"], True)
    assert snapshot(project.parent) == before
    with pytest.raises(SlideError, match="--remap"):
        entry_of(project, 1).annotations()

    assert analyze(project, tmp_path / "R", method="watershed", remap={str(old): str(new)}).failed == {}
    assert len(of_class(objects_in(project, 1), "Myeloid cell")) == len(NUCLEI)


@pytest.mark.parametrize(
    ("uri", "old"),
    [
        ("file:/C:/Lab%20data/é/a.svs", "C:\\Lab data"),
        ("file:////nas/Lab%20data/%C3%A9/a.svs", "\\\\nas\\Lab data\\"),
        ("file://nas/Lab%20data/é/a.svs", "//nas/Lab data"),
    ],
)
def test_windows_folders_can_be_remapped(tmp_path, uri, old):
    cropped = Image({"builderType": "cropped", "builder": {"builderType": "uri", "uri": uri}})
    assert cropped.remapped({old: str(tmp_path)}).path == tmp_path / "é" / "a.svs"


def test_keys_tell_entries_apart_and_survive_a_move(views, tmp_path):
    moved = tmp_path / "project.qpproj"
    moved.write_bytes(views.read_bytes())
    with open_project(views, write=False) as entries, open_project(moved, write=False) as again:
        assert [entry.key for entry in entries] == [entry.key for entry in again]
        assert len({entry.key for entry in entries}) == len(VIEWS)
