"""`analyze`: detect and measure every slide of a workspace."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from trephine.analysis.options import METHODS, Options
from trephine.analysis.run import Outcome, Run, open_run
from trephine.analysis.slide import Job, analyze_slide
from trephine.errors import EditedError, UsageError
from trephine.progress import Progress, silent
from trephine.results.folder import backup_name
from trephine.results.names import Known
from trephine.results.record import DETECTIONS, RECORD, REPORT, ROIS
from trephine.settings import Settings
from trephine.workspaces.discovery import Inputs, open_inputs
from trephine.workspaces.entry import Entry, WriteBack
from trephine.workspaces.files import FileEntry
from trephine_models.cmlcgan.device import choose_device
from trephine_models.cmlcgan.weights import load_weights

SECONDS_BETWEEN_TABLES = 5


def analyze(
    inputs: Inputs,
    out: Path | str,
    *,
    mpp: float | None = None,
    method: str = "network",
    model: Path | str | None = None,
    roi_class: str | None = None,
    annotations: Path | str | None = None,
    settings: Settings | None = None,
    device: str = "auto",
    write_back: bool = True,
    overwrite: bool = False,
    remap: Mapping[str, str] = {},
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Outcome:
    """Find the cells, megakaryocytes, fat and bone in each slide's ROIs, and measure them into the folder `out`.

    A slide that fails gets a row that says why, and the rest go on. One whose pixels, annotations, settings and model
    are those of its results in `out` is not analysed again. `overwrite` analyses all, and replaces even objects that
    somebody has edited, after saving them. `annotations` is a GeoJSON file to use for a single slide, and `scheduler`
    the address of a Dask scheduler.
    """
    if method not in METHODS:
        raise UsageError(f"There is no method '{method}'. Choose {' or '.join(METHODS)}.")
    if method == "watershed" and model:
        raise UsageError("--model is for the network; the watershed method has none.")
    weights = load_weights(Path(model) if model else None) if method == "network" else None
    # A worker chooses among its own devices.
    chosen = "cpu" if weights is None else device if scheduler else choose_device(device)
    options = Options(settings or Settings(), mpp, roi_class, weights, chosen)
    with (
        open_inputs(inputs, write=write_back, remap=remap) as entries,
        open_run(Path(out), with_annotations(entries, annotations), progress) as run,
    ):
        batch = _Batch(run, options, write_back=write_back, overwrite=overwrite)
        if scheduler:
            from trephine.analysis.cluster import analyze_on_cluster

            analyze_on_cluster(scheduler, list(batch.jobs()), batch.accept, run.fail, progress)
        else:
            for known, job in batch.jobs():
                with run.attempt(known):
                    batch.accept(known, job, analyze_slide(job, progress))
        return run.outcome()


def with_annotations(entries: Sequence[Entry], annotations: Path | str | None) -> Sequence[Entry]:
    if annotations is None:
        return entries
    if len(entries) != 1 or not isinstance(entries[0], FileEntry):
        raise UsageError("--annotations goes with a single slide file.")
    return [FileEntry(entries[0].path, [Path(annotations)])]


class _Batch:
    def __init__(self, run: Run, options: Options, *, write_back: bool, overwrite: bool) -> None:
        self._run, self._results, self._options = run, run.results, options
        self._write_back, self._overwrite = write_back, overwrite
        self._tables_written = time.monotonic()

    def jobs(self) -> Iterator[tuple[Known, Job]]:
        """The slides that need analysing. The others are dealt with on the way."""
        for known, entry in self._run.slides():
            job = None
            with self._run.attempt(known):
                job = self._job(known, entry)
            if job:
                yield known, job

    def _job(self, known: Known, entry: Entry) -> Job | None:
        folder, earlier = self._results.path / known.name, self._results.records.get(known.name)
        if not self._overwrite:
            if self._write_back:
                entry.refuse_if_edited()
            if self._results.is_edited(known.name):
                raise EditedError(
                    f"{folder / DETECTIONS}: has been edited. Run `trephine measure` to measure it as it is, or "
                    "analyse with --overwrite, which first saves a copy."
                )
        annotations = entry.annotations()
        with entry.open_slide() as slide:
            inputs_hash = self._options.inputs_hash(known.fingerprint, slide.pixel_size_um, annotations)
        whole = all((folder / name).exists() for name in (DETECTIONS, ROIS, REPORT))
        if self._overwrite or not (earlier and whole and earlier.inputs_hash == inputs_hash):
            return Job(known.name, entry, annotations, self._options, inputs_hash, self._results.scratch)
        # The last run may have been stopped between its results and the project. Reviewed objects came from there.
        self._finish(known, entry, write_back=earlier.objects_source != "project")
        return None

    def accept(self, known: Known, job: Job, made: Path) -> None:
        with self._run.attempt(known):
            self._results.commit(known.name, made)
            self._finish(known, job.entry, write_back=True)
            if time.monotonic() - self._tables_written > SECONDS_BETWEEN_TABLES:
                self._run.outcome()
                self._tables_written = time.monotonic()

    def _finish(self, known: Known, entry: Entry, *, write_back: bool) -> None:
        if write_back and self._write_back:
            folder, rois = self._results.path / known.name, self._run.measured_rois(known.name)
            entry.write_back(
                WriteBack(folder / DETECTIONS, rois, folder / backup_name(), self._overwrite, record=folder / RECORD)
            )
        self._run.finish(known)
