"""`measure`: tables and reports from the objects as they now stand."""

import itertools
import tempfile
from collections.abc import Mapping
from pathlib import Path

import msgspec
import shapely

from trephine.analysis.batch import with_annotations
from trephine.analysis.options import Options
from trephine.analysis.outputs import Origin, Stopwatch, write_outputs
from trephine.analysis.run import Outcome, Run, open_run
from trephine.errors import InputError
from trephine.objects import classes
from trephine.objects.batch import batches_of
from trephine.objects.geojson import read_features
from trephine.progress import Progress, silent
from trephine.regions.scene import Scene
from trephine.results.record import DETECTIONS, ROIS, Provenance
from trephine.settings import Settings
from trephine.workspaces.discovery import Inputs, open_inputs
from trephine.workspaces.entry import Entry
from trephine.workspaces.files import FileEntry
from trephine.workspaces.project import ProjectEntry

MAX_UNANALYSED_SHARE = 0.02


def measure(
    inputs: Inputs,
    out: Path | str,
    *,
    mpp: float | None = None,
    roi_class: str | None = None,
    annotations: Path | str | None = None,
    settings: Settings | None = None,
    write_back: bool = True,
    remap: Mapping[str, str] = {},
    progress: Progress = silent,
) -> Outcome:
    """Measure each slide's objects after review, without detecting anything.

    They are read from the project's hierarchy, else from a `<stem>.geojson` that holds detections, else from `out`.
    Where the project or `out` holds the slide's analysis, `mpp`, `roi_class` and `settings` default to its own.
    """
    asked = Options(settings or Settings(), mpp, roi_class)
    with (
        open_inputs(inputs, write=write_back, remap=remap) as entries,
        open_run(Path(out), with_annotations(entries, annotations), progress) as run,
    ):
        for known, entry in run.slides():
            with run.attempt(known):
                source = _measure_slide(run, known.name, entry, asked, own_settings=settings is not None)
                if write_back and source == "project" and isinstance(entry, ProjectEntry):
                    entry.update_measurements(run.measured_rois(known.name))
                run.finish(known)
        return run.outcome()


def _measure_slide(run: Run, name: str, entry: Entry, options: Options, *, own_settings: bool) -> str:
    """Returns where the objects came from."""
    results, watch = run.results, Stopwatch()
    earlier, stored = results.records.get(name), results.path / name / DETECTIONS
    # A project's objects may be from another analysis than this folder's.
    in_project = entry.stored_analysis() if isinstance(entry, ProjectEntry) else None
    analysis = in_project or earlier
    if analysis:
        last = earlier or analysis
        morphometry = options.settings if own_settings else msgspec.convert(last.settings, Settings)
        settings = msgspec.convert(analysis.settings, Settings).with_morphometry_of(morphometry)
        mpp = options.mpp or last.mpp_given or analysis.mpp_given
        options = Options(settings, mpp, options.roi_class or last.roi_class or analysis.roi_class)
    annotations = entry.annotations()
    with entry.current_objects() as current, entry.open_slide() as slide:
        if current is None and not stored.exists():
            raise InputError(f"{entry.path}: has no objects to measure, here or in {results.path}. Analyse it first.")
        source = "results folder" if current is None else "geojson" if isinstance(entry, FileEntry) else "project"
        scene = Scene.of(slide, annotations, options.mpp, options.roi_class)
        if in_project:
            _refuse_unanalysed(scene, in_project.area)
        elif earlier and source != "geojson" and (rois := results.path / name / ROIS).exists():
            _refuse_unanalysed(scene, shapely.union_all([roi.geometry for roi in read_features(rois)]))
        watch.lap("regions")
        features = read_features(current) if current else itertools.chain(read_features(stored), annotations)
        provenance = analysis.provenance if analysis else _guessed_provenance(current or stored)
        kept_hash = None if current else earlier.detections_hash if earlier else ""
        asked = provenance, options.settings.as_dict(), options.mpp, options.roi_class
        as_analysed = earlier and asked == (earlier.provenance, earlier.settings, earlier.mpp_given, earlier.roi_class)
        origin = Origin(provenance, "cpu", source, earlier.inputs_hash if earlier and as_analysed else "", kept_hash)
        results.scratch.mkdir(exist_ok=True)
        made = Path(tempfile.mkdtemp(dir=results.scratch))
        write_outputs(made, name, batches_of(features), scene, options, origin, watch)
    results.commit(name, made)
    return source


def _refuse_unanalysed(scene: Scene, analysed: shapely.Geometry) -> None:
    """Tissue that no detector has seen would pass for empty marrow."""
    share = scene.regions.whole.difference(analysed).area / scene.regions.whole.area
    if share > MAX_UNANALYSED_SHARE:
        raise InputError(
            f"{scene.slide.path}: {share:.0%} of its ROIs lies outside those that were analysed. "
            "Analyse it again, or restore the ROIs and artifacts."
        )


def _guessed_provenance(objects: Path) -> Provenance:
    """Objects do not say what made them. A class of which there is none may not have been looked for."""
    present = {classes.known_class(feature.classification) for feature in read_features(objects)}
    sought = classes.DETECTED[:3] if classes.MYELOID_CELL in present else ()
    return Provenance("unknown", "", tuple(kind for kind in classes.DETECTED if kind in present or kind in sought))
