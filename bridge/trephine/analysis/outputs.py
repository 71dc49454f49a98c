"""From a slide's objects to its files, whichever detector made the objects and whoever has corrected them."""

import math
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from trephine.analysis.options import Options
from trephine.files import flush_to_disk
from trephine.measurements.megakaryocytes import measured_features
from trephine.measurements.rows import Measurements, Row, measure_objects, new_tally
from trephine.objects import classes
from trephine.objects.batch import Batch
from trephine.objects.feature import Feature
from trephine.objects.geojson import write_features
from trephine.objects.stream import open_stream
from trephine.regions.rois import roi_name
from trephine.regions.scene import Scene
from trephine.reports.slide import write_slide_report
from trephine.results.record import DETECTIONS, RECORD, REPORT, ROIS, Cells, Provenance, Record, encode, file_hash


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        self.seconds[stage], self._last = time.perf_counter() - self._last, time.perf_counter()


@dataclass(frozen=True)
class Origin:
    provenance: Provenance
    device: str
    objects_source: str
    inputs_hash: str
    detections_hash: str | None = None
    """Given where the objects were read from the results folder's own file, which then stays as it is."""


def write_outputs(
    folder: Path, name: str, batches: Iterable[Batch], scene: Scene, options: Options, origin: Origin, watch: Stopwatch
) -> None:
    measured = _stream_and_measure(folder / DETECTIONS, batches, scene, options, origin, watch)
    provenance = origin.provenance
    run: Cells = {
        "status": "ok",
        "error": "",
        "method": provenance.method,
        "model_hash": provenance.model_hash,
        "settings_hash": options.settings.hash,
        "reviewed": origin.objects_source != "analysis",
        "mpp": round(math.sqrt(scene.pixel_area_um2), 6),
        "roi_source": scene.regions.source,
    }
    rois = list(zip(scene.regions.rois, measured.rois, strict=True))
    write_features(folder / ROIS, (_measured_roi(roi, row) for roi, row in rois))
    row = {"slide": name, **run, **_cells(measured.slide, scene.warnings)}
    roi_rows = [{"slide": name, "roi": roi_name(roi, n), **run, **_cells(r)} for n, (roi, r) in enumerate(rois, 1)]
    with ThreadPoolExecutor(2) as beside:
        # Committing the folder would wait for the disk, which has tens of megabytes to write.
        flushed = beside.submit(flush_to_disk, folder / DETECTIONS)
        hashed = beside.submit(file_hash, folder / DETECTIONS)
        write_slide_report(folder / REPORT, row, roi_rows, measured, scene, options.settings)
        flushed.result()
    watch.lap("report")
    detections_hash = hashed.result() if origin.detections_hash is None else origin.detections_hash
    if origin.detections_hash is not None:
        (folder / DETECTIONS).unlink()
    record = Record(
        software_version=version("trephine"),
        method=provenance.method,
        model_hash=provenance.model_hash,
        settings=options.settings.as_dict(),
        classes=provenance.classes,
        device=origin.device,
        mpp_given=options.mpp,
        roi_class=options.roi_class,
        objects_source=origin.objects_source,
        inputs_hash=origin.inputs_hash,
        detections_hash=detections_hash,
        timings_s={stage: round(seconds, 3) for stage, seconds in watch.seconds.items()},
        row=row,
        roi_rows=roi_rows,
    )
    (folder / RECORD).write_bytes(encode(record))


def _stream_and_measure(
    path: Path, batches: Iterable[Batch], scene: Scene, options: Options, origin: Origin, watch: Stopwatch
) -> Measurements:
    """Megakaryocytes are written last, since their measurements depend on all the other objects."""
    tally, keep = new_tally(scene), origin.detections_hash is None
    with open_stream(path) as stream:
        for batch in batches:
            tally.add(batch)
            if keep and batch.kind != classes.MEGAKARYOCYTE:
                stream.write(batch)
        watch.lap("objects")
        measured = measure_objects(tally, scene, options.settings, origin.provenance.classes)
        stream.write_features(measured_features(measured.objects.large[classes.MEGAKARYOCYTE], measured.megakaryocytes))
    watch.lap("measure")
    return measured


def _cells(row: Row, warnings: Iterable[str] = ()) -> Cells:
    numbers = {name: float(f"{value:.7g}") if math.isfinite(value) else None for name, value in row.values.items()}
    return {"warnings": " ".join([*warnings, *row.warnings]), **numbers}


def _measured_roi(roi: Feature, row: Row) -> Feature:
    own = {classes.MEASUREMENT_PREFIX + name: value for name, value in _cells(row).items() if isinstance(value, float)}
    return replace(roi, measurements=own)
