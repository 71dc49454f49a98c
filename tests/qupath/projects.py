"""Slides whose objects are known, and a user who works on them with QuPath's own reading, saving and script engine."""

import json

import cv2
import numpy as np
import shapely
import tifffile

from trephine.objects.feature import Feature
from trephine.objects.geojson import write_features
from trephine.qupath import project_file
from trephine.qupath.create import create_project
from trephine.qupath.jvm import class_loader, java
from trephine.workspaces.entry import WriteBack
from trephine.workspaces.project import open_project

AWKWARD = 'Müller\'s "bone" $1 + 50% #2'
TISSUE = Feature(shapely.box(0, 0, 400, 300), classification="Tissue Boundaries", name="Core")
FAT_UM = [(50, 50, 25), (140, 100, 30)]
NUCLEI_UM = [(x, y) for x in range(8, 200, 12) for y in range(8, 150, 12)]
NUCLEI_UM = [(x, y) for x, y in NUCLEI_UM if all(np.hypot(x - a, y - b) > r + 6 for a, b, r in FAT_UM)]


def discs(mpp=0.5, size_um=(200, 150), fat=FAT_UM, nuclei=NUCLEI_UM, glass=(240, 240, 240)):
    """Pink tissue with round fat cells and nuclei."""
    pixels = np.full((round(size_um[1] / mpp), round(size_um[0] / mpp), 3), (0.93, 0.6, 0.8), np.float32)
    for spots, colour in ((fat, (1, 1, 1)), ([(x, y, 3) for x, y in nuclei], (0.3, 0.2, 0.5))):
        for x, y, radius in spots:
            centre = round((x / mpp - 0.5) * 16), round((y / mpp - 0.5) * 16)
            cv2.circle(pixels, centre, round(radius / mpp * 16), colour, -1, shift=4)
    return (pixels * glass).round().astype(np.uint8)


def write_slide(path, pixels, mpp=0.5, annotations=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    scale = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
    tifffile.imwrite(path, pixels, tile=(128, 128), photometric="rgb", metadata=None, **scale)
    if annotations:
        write_features(path.with_suffix(".geojson"), annotations)
    return path


def make_project(folder, *slides):
    assert [outcome.error for outcome in create_project(slides, folder)] == [""] * len(slides)
    return folder / "project.qpproj"


def in_qupath(project, groovy, *, image=0, save=True, file=None, **variables):
    """Run Groovy on an image as the script editor does, then save. Returns its result by way of JSON."""
    loaded = project_file.load(project)
    entry, qp = loaded.getImageList()[image], java("qupath.lib.scripting.QP")
    data = entry.readImageData()
    # The library is compiled once for all tests, except where a script's own way of finding it is what is tested.
    loader = java("groovy.lang.GroovyClassLoader")(
        java("java.lang.ClassLoader").getSystemClassLoader() if file else class_loader()
    )
    engine = java("org.codehaus.groovy.jsr223.GroovyScriptEngineImpl")(loader)
    for name, value in (variables | ({"qupath.script.file": str(file)} if file else {})).items():
        engine.put(name, value)
    imports = "import static qupath.lib.scripting.QP.*; import qupath.lib.objects.*; import qupath.lib.roi.*; "
    qp.setBatchProjectAndImage(loaded, data)
    try:
        result = engine.eval(imports + "import qupath.lib.regions.*; import qupath.lib.images.servers.*\n" + groovy)
        if save:
            entry.saveImageData(data)
            loaded.syncChanges()
        return json.loads(str(java("qupath.lib.io.GsonTools").getInstance().toJson(result)))
    finally:
        qp.resetBatchProjectAndImage()
        data.getServer().close()


def objects_in(project, image=0):
    """Every object that QuPath finds on reopening the project, as a GeoJSON feature with its parent's ID."""
    hierarchy = project_file.load(project).getImageList()[image].readHierarchy()
    gson = java("qupath.lib.io.GsonTools").getInstance()
    return [
        json.loads(str(gson.toJson(one)))
        | {"parent": str(one.getParent().getID()) if one.getParent().hasROI() else None}
        for one in hierarchy.getFlattenedObjectList(None)
        if one.hasROI()
    ]


def of_class(objects, name):
    return [one for one in objects if one["properties"].get("classification", {}).get("name") == name]


def centres(objects):
    shapes = [shapely.geometry.shape(one.get("nucleusGeometry", one["geometry"])) for one in objects]
    return shapely.get_coordinates(shapely.centroid(shapes))


def entry_of(project, image=0, **options):
    with open_project(project, **{"write": True, **options}) as entries:
        return entries[image]


def cells(count):
    spots = (shapely.Point(10.37 + index % 38 * 10, 10.21 + index // 38 % 28 * 10) for index in range(count))
    return [Feature(spot.buffer(4, 3), "cell", "Myeloid cell", spot.buffer(2, 3)) for spot in spots]


def write_back(entry, objects, rois=None, **options):
    """As an analysis would; by default with `n_cells` on each of the user's ROIs."""
    path = entry.project.parent.parent / "objects.geojson"
    write_features(path, objects)
    if rois is None:
        rois = [(one, {"n_cells": len(objects)}) for one in entry.annotations() if one.name == "Core"]
    entry.write_back(WriteBack(path, rois, path.with_name("backup.geojson"), **options))


def snapshot(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}
