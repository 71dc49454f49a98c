import pickle
from dataclasses import replace

import pytest
import shapely

from qupath.projects import TISSUE, cells, entry_of, in_qupath, objects_in, of_class, snapshot, write_back
from trephine.errors import EditedError, QuPathError
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features

USERS_WORK = """
def roi = getAnnotationObjects()[0], plane = ImagePlane.getDefaultPlane()
roi.measurements['Grade'] = 2
def cell = PathObjects.createDetectionObject(ROIs.createEllipseROI(5, 5, 9, 9, plane), getPathClass('Myeloid cell'))
cell.name = 'Mine'
cell.measurements['Size'] = 3
roi.addChildObject(cell)
def note = PathObjects.createAnnotationObject(ROIs.createRectangleROI(0, 0, 50, 50, plane), getPathClass('Tumor'))
note.locked = true
addObjects([note, PathObjects.createAnnotationObject(ROIs.createPointsROI(20, 20, plane))])
null
"""
DETECTED = replace(TISSUE, geometry=shapely.Point(200.123, 150.456).buffer(260), name="Tissue 1")


def test_objects_go_under_their_roi_and_the_users_work_is_untouched(project):
    in_qupath(project, USERS_WORK)
    before = objects_in(project)
    for count in (50, 30):
        write_back(entry_of(project), cells(count))
    after = {one["id"]: one for one in objects_in(project)}
    (roi,) = of_class(before, "Tissue Boundaries")
    assert after[roi["id"]]["properties"]["measurements"].pop("Trephine: n_cells") == 30
    assert [after.pop(one["id"]) for one in before] == before
    assert [(one["parent"], "nucleusGeometry" in one) for one in after.values()] == [(roi["id"], True)] * 30


def test_each_object_goes_under_the_smallest_roi_that_holds_or_touches_it(project):
    inner = replace(TISSUE, geometry=shapely.box(0, 0, 15, 15), name="Inner")
    overhanging = Feature(shapely.box(390, 0, 500, 50), "detection", "Bone")
    entry = entry_of(project)
    write_back(entry, [*cells(2), overhanging], [(entry.annotations()[0], {}), (inner, {})])
    found = objects_in(project)
    names = {one["id"]: one["properties"].get("name") for one in found}
    assert sorted(names[one["parent"]] for one in of_class(found, "Myeloid cell")) == ["Core", "Inner"]
    assert names[of_class(found, "Bone")[0]["parent"]] == "Core"


def test_copies_of_our_objects_and_what_lies_below_them_are_the_users(project):
    write_back(entry_of(project), cells(3))
    kept = in_qupath(
        project,
        """
        def ours = getCellObjects()[0]
        def before = getDetectionObjects()
        PathObjectTools.duplicateObjects(getCurrentHierarchy(), [ours])
        ours.addChildObject(PathObjects.createDetectionObject(ours.ROI))
        (getDetectionObjects() - before)*.ID""",
    )
    write_back(entry_of(project), [])
    assert len(kept) == 2
    assert {one["id"] for one in objects_in(project) if one["properties"]["objectType"] != "annotation"} == set(kept)


@pytest.mark.parametrize(
    ("edit", "told", "left"),
    [
        ("cell.parent.removeChildObject(cell)", "1 deleted", 4),
        ("cell.pathClass = getPathClass('Megakaryocyte')", "1 reclassified", 5),
        ("cell.name = 'Blast?'", "1 reclassified, renamed", 5),
        (
            """def moved = PathObjects.createCellObject(cell.ROI, cell.nucleusROI.translate(0.1, 0), cell.pathClass)
            moved.ID = cell.ID
            cell.parent.addChildObject(moved)
            cell.parent.removeChildObject(cell)""",
            "1 .* reshaped",
            5,
        ),
    ],
    ids=["deleted", "reclassified", "renamed", "reshaped"],
)
def test_edited_objects_are_replaced_only_on_request_and_after_a_backup(project, edit, told, left):
    write_back(entry_of(project), cells(5))
    in_qupath(project, f"def cell = getCellObjects()[0]\n{edit}\nnull")
    edited, before = objects_in(project)[1:], snapshot(project.parent)
    with pytest.raises(EditedError, match=told):
        entry_of(project).refuse_if_edited()
    with pytest.raises(EditedError, match=told):
        write_back(entry_of(project), cells(9))
    assert snapshot(project.parent) == before

    earlier_backup = project.parent.with_name("backup.geojson")
    earlier_backup.write_text("earlier")
    write_back(entry_of(project), cells(9), overwrite=True)
    saved = list(read_features(earlier_backup.with_name("backup-2.geojson")))
    assert [(one.id, one.classification, one.name) for one in saved] == [
        (one["id"], one["properties"]["classification"]["name"], one["properties"].get("name")) for one in edited
    ]
    assert (len(saved), len(objects_in(project)), earlier_backup.read_text()) == (left, 1 + 9, "earlier")
    entry_of(project).refuse_if_edited()


def test_measuring_locking_and_resolving_are_not_edits(project):
    ring = Feature(shapely.Point(99.99, 99.99).buffer(30).difference(shapely.box(95, 95, 99, 99)), "detection", "Bone")
    write_back(entry_of(project), [*cells(5), ring, Feature(shapely.box(1.11, 2.22, 30, 40), "detection", "Bone")])
    in_qupath(project, USERS_WORK)
    in_qupath(project, "getDetectionObjects().each { it.measurements['OD'] = 1; it.locked = true }; resolveHierarchy()")
    write_back(entry_of(project), cells(2))
    assert len(objects_in(project)) == 4 + 2


def test_detected_rois_are_ours_until_the_user_changes_one(project):
    in_qupath(project, "getCurrentHierarchy().clearAll()")
    second = replace(DETECTED, geometry=shapely.box(0, 0, 9, 9), name="Tissue 2")
    write_back(entry_of(project), cells(4), [(replace(DETECTED, geometry=shapely.box(0, 0, 99, 99)), {})])
    write_back(entry_of(project), cells(4), [(DETECTED, {"n_cells": 4}), (second, {})])
    assert entry_of(project).annotations() == []
    assert len(objects_in(project)) == 2 + 4

    in_qupath(
        project, "def roi = getAnnotationObjects().find { it.name == 'Tissue 2' }; roi.ROI = roi.ROI.translate(5, 0); 0"
    )
    entry = entry_of(project)
    assert sorted(one.name for one in entry.annotations()) == ["Tissue 1", "Tissue 2"]
    write_back(entry, [], [])
    left = objects_in(project)
    assert [(one["properties"]["objectType"], one["properties"].get("measurements")) for one in left] == [
        ("annotation", None)
    ] * 2


def test_analyses_leave_each_other_alone_and_measuring_changes_only_measurements(project):
    entry = entry_of(project)
    (roi,) = entry.annotations()
    write_back(entry, cells(3), [(roi, {"n_cells": 3, "cellularity": 0.5})])
    write_back(entry, cells(2), [(roi, {"n_leukocytes": 2})], analysis="leukocytes")
    write_back(entry, cells(4), [(roi, {"n_cells": 4, "cellularity": 0.5})])
    before = objects_in(project)
    entry.update_measurements([(roi, {"n_cells": 7, "cellularity": float("nan")})])
    after = objects_in(project)
    assert after[0]["properties"]["measurements"] == {"Trephine: n_leukocytes": 2, "Trephine: n_cells": 7}
    assert after[1:] == before[1:]
    assert len(after) == 1 + 2 + 4


def test_reading_leaves_every_byte_alone(project):
    with entry_of(project).current_objects() as nothing:
        assert nothing is None
    write_back(entry_of(project), cells(3))
    before = snapshot(project.parent)
    entry = pickle.loads(pickle.dumps(entry_of(project, write=False)))  # As Dask sends it.
    with entry.open_slide() as slide, entry.current_objects() as current:
        assert (slide.size_px, len(list(read_features(current)))) == ((400, 300), 4)
    with pytest.raises(QuPathError, match="reading only"):
        write_back(entry, cells(1))
    assert snapshot(project.parent) == before


def test_a_newer_manifest_is_refused(project):
    in_qupath(project, """getCurrentImageData().setProperty('Trephine manifest: marrow', '{"format": 2}')""")
    with pytest.raises(QuPathError, match="newer Trephine"):
        write_back(entry_of(project), cells(1))


def test_metadata_is_added_to_the_project_as_it_now_stands(project):
    entry = entry_of(project)
    in_qupath(project, "getProjectEntry().putMetadataValue('call', 'theirs')")
    entry.set_metadata({"call": "ET \\ 'é'", "gone": 1})
    entry.set_metadata({"gone": None})
    assert in_qupath(project, "getProjectEntry().getMetadataMap()") == {"call": "theirs", "Trephine: call": "ET \\ 'é'"}
