"""Analysing one slide, from its pixels to its files."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from trephine.analysis.options import Options
from trephine.analysis.outputs import Origin, Stopwatch, write_outputs
from trephine.detection.engine import Engine, engine_for
from trephine.detection.network import NetworkDetector
from trephine.measurements.tally import clipped_areas, inside
from trephine.objects import classes
from trephine.objects.batch import Batch, batches_of
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features
from trephine.progress import Progress, silent
from trephine.regions.scene import Scene
from trephine.regions.tissue import without_bare_glass
from trephine.workspaces.entry import Entry

MIN_OVERLAP_UM2 = 1.0


@dataclass(frozen=True)
class Job:
    """All that a slide's analysis needs, in a form that can be sent to another machine."""

    name: str
    entry: Entry
    annotations: Sequence[Feature]
    options: Options
    inputs_hash: str
    scratch: Path


def analyze_slide(job: Job, progress: Progress = silent) -> Path:
    """Detect, measure and report. Returns a new folder under `job.scratch` that holds the slide's files."""
    watch, options = Stopwatch(), job.options
    job.scratch.mkdir(exist_ok=True)
    made = Path(tempfile.mkdtemp(dir=job.scratch))
    engine = options.weights and engine_for(options.weights, options.device, float32=options.settings.float32)
    with job.entry.open_slide() as slide:
        scene = Scene.of(slide, job.annotations, options.mpp, options.roi_class)
        watch.lap("regions")
        found = _network(job, engine, scene, watch, progress) if engine else _watershed(job, scene, made)
        origin = Origin(options.provenance, options.device, "analysis", job.inputs_hash)
        write_outputs(made, job.name, (_in_rois(batch, scene) for batch in found), scene, options, origin, watch)
    return made


def _network(job: Job, engine: Engine, scene: Scene, watch: Stopwatch, progress: Progress) -> Iterator[Batch]:
    colouring = scene.colouring(engine.weights.preset)
    detector = NetworkDetector(engine, scene.slide, scene.pixel_size_um, colouring, job.options.settings)
    area = without_bare_glass(scene.overview, scene.regions.whole)
    yield from detector.detect(area, lambda done, total: progress(job.name, done, total))
    watch.seconds |= {f"{stage}_all_threads": seconds for stage, seconds in detector.seconds.items()}


def _watershed(job: Job, scene: Scene, folder: Path) -> Iterator[Batch]:
    from trephine.qupath.watershed import detect_watershed

    found, regions = folder / "watershed.geojson", scene.regions
    detect_watershed(job.entry, regions.rois, regions.artifacts, scene.backgrounds, scene.pixel_size_um, found)
    yield from batches_of(read_features(found))
    found.unlink()


def _in_rois(batch: Batch, scene: Scene) -> Batch:
    """A cell belongs where its nucleus is. Anything else is kept, whole, if it reaches into an ROI."""
    if batch.kind in (classes.MYELOID_CELL, classes.MEGAKARYOCYTE):
        kept = inside(scene.regions.whole, batch.anchors)
    else:
        kept = clipped_areas(scene.regions.whole, batch.outlines) * scene.pixel_area_um2 > MIN_OVERLAP_UM2
    return batch if kept.all() else batch[kept]
