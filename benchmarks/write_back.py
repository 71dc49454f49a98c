"""Times putting cells into a project: Trephine's write-back against QuPath's own import and save.

    python benchmarks/write_back.py [--cells 250000] [--repeats 3]

Each run has a new process and a new copy of the project, and starts once Java has. Trephine's time includes compiling
its Groovy library, marking and placing the objects, and reading the saved file back.
"""

import argparse
import multiprocessing
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import shapely
import tifffile

from trephine.objects import classes
from trephine.objects.batch import Batch
from trephine.objects.feature import Feature
from trephine.objects.geojson import write_features
from trephine.objects.stream import open_stream
from trephine.qupath import project_file
from trephine.qupath.create import create_project
from trephine.qupath.jvm import java
from trephine.workspaces.entry import WriteBack
from trephine.workspaces.project import open_project

PITCH_PX, COLUMNS = 40, 500


def write_cells(path: Path, count: int) -> None:
    """With 16 vertices to a cell and 12 to its nucleus."""
    centres = (np.stack(np.divmod(np.arange(count), COLUMNS)[::-1], axis=1) + 0.51) * PITCH_PX

    def rings(radius: float, vertices: int) -> np.ndarray:
        angles = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
        return shapely.polygons((centres[:, None] + radius * np.c_[np.cos(angles), np.sin(angles)]).round(2))

    with open_stream(path) as stream:
        stream.write(Batch(classes.MYELOID_CELL, rings(18, 16), rings(9, 12), np.full(count, np.nan), snapped=True))


def by_qupath(project: Path, objects: Path) -> None:
    loaded, qp = project_file.load(project), java("qupath.lib.scripting.QP")
    entry = loaded.getImageList()[0]
    data = entry.readImageData()
    qp.setBatchProjectAndImage(loaded, data)
    qp.importObjectsFromFile(str(objects))
    entry.saveImageData(data)


def by_trephine(project: Path, objects: Path) -> None:
    with open_project(project, write=True) as (entry,):
        rois = [(roi, {"n_cells": 0.0}) for roi in entry.annotations()]
        entry.write_back(WriteBack(objects, rois, project.with_name("backup.geojson")))


def timed(way: Callable[[Path, Path], None], project: Path, objects: Path, count: int) -> tuple[float, float]:
    """Seconds on the clock and of the processor."""
    java("qupath.lib.scripting.QP")
    wall, processor = time.perf_counter(), time.process_time()
    way(project, objects)
    seconds = time.perf_counter() - wall, time.process_time() - processor
    assert project_file.load(project).getImageList()[0].readHierarchy().getCellObjects().size() == count
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cells", type=int, default=250_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        folder = Path(name)
        tifffile.imwrite(folder / "slide.tif", np.full((512, 512, 3), (230, 180, 210), np.uint8), tile=(256, 256))
        roi = shapely.box(0, 0, COLUMNS * PITCH_PX, (arguments.cells // COLUMNS + 1) * PITCH_PX).segmentize(PITCH_PX)
        write_features(folder / "slide.geojson", [Feature(roi.buffer(PITCH_PX), classification=classes.TISSUE)])
        write_cells(folder / "cells.geojson", arguments.cells)
        create_project(folder / "slide.tif", folder / "empty", mpp=0.25)
        runs: dict[Callable[[Path, Path], None], list[tuple[float, float]]] = {by_qupath: [], by_trephine: []}
        for repeat in range(arguments.repeats):
            for way, seconds in runs.items():
                project = shutil.copytree(folder / "empty", folder / f"{way.__name__}-{repeat}") / "project.qpproj"
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    seconds.append(pool.apply(timed, (way, project, folder / "cells.geojson", arguments.cells)))
                print(
                    f"{way.__name__:12} {seconds[-1][0]:6.1f} s on the clock {seconds[-1][1]:6.1f} s of CPU", flush=True
                )
    for index, kind in enumerate(("on the clock", "of CPU")):
        theirs, ours = (statistics.median(run[index] for run in seconds) for seconds in runs.values())
        print(f"Trephine / QuPath, {kind}: {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
