"""A run over many slides, in which one failure stops none of the others."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from trephine.errors import SlideError, TrephineError
from trephine.objects.classes import MEASUREMENT_PREFIX
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features
from trephine.progress import Progress
from trephine.results.folder import Results, open_results
from trephine.results.names import Known
from trephine.results.record import ROIS, Cells
from trephine.results.tables import slides_frame, write_tables
from trephine.workspaces.entry import Entry
from trephine_models.errors import ModelError

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Outcome:
    """What a run did."""

    folder: Path
    rows: Sequence[Cells]
    done: Sequence[str]
    failed: Mapping[str, str]
    """Why, by the slide's name."""

    @cached_property
    def table(self) -> "pd.DataFrame":
        """As `slides.csv`, with the rows of earlier runs."""
        return slides_frame(self.rows)


class Run:
    def __init__(self, results: Results, entries: Sequence[Entry], progress: Progress) -> None:
        self.results = results
        self._in_run = {str(entry.path) for entry in entries}
        self._entries, self._progress = entries, progress
        self.done: list[str] = []
        self.failed: dict[str, str] = {}
        for entry in entries:
            if not entry.path.exists():
                progress(f"Missing: {entry.path}", 0, len(entries))

    def slides(self) -> Iterator[tuple[Known, Entry]]:
        """Each slide that is there, with its name."""
        for number, entry in enumerate(self._entries):
            known = self.results.claim(entry, self._in_run)
            if entry.path.exists():
                if len(self._entries) > 1:
                    self._progress(f"Slide {known.name}", number, len(self._entries))
                yield known, entry
                continue
            hint = " If its folder has moved, give --remap OLD=NEW." if entry.key else ""
            self.fail(known, SlideError(f"{entry.path}: there is no such file.{hint}"))

    @contextmanager
    def attempt(self, known: Known) -> Iterator[None]:
        """Record whatever goes wrong in the block as this slide's failure."""
        try:
            yield
        except Exception as error:
            self.fail(known, error)

    def fail(self, known: Known, error: BaseException) -> None:
        message = str(error)
        if isinstance(error, OSError):
            message = f"{error.filename or self.results.path}: {error.strerror or error}."
        elif not isinstance(error, TrephineError | ModelError):
            message = f"{known.path}: failed with {type(error).__name__}: {error}"
        self.failed[known.name] = known.error = " ".join(message.encode(errors="replace").decode().splitlines())

    def finish(self, known: Known) -> None:
        known.error = ""
        self.done.append(known.name)

    def measured_rois(self, name: str) -> list[tuple[Feature, Mapping[str, float]]]:
        """As they go back into a project."""
        return [
            (roi, {key.removeprefix(MEASUREMENT_PREFIX): value for key, value in roi.measurements.items()})
            for roi in read_features(self.results.path / name / ROIS)
        ]

    def outcome(self) -> Outcome:
        """Bring the tables up to date."""
        return Outcome(self.results.path, write_tables(self.results), self.done, self.failed)


@contextmanager
def open_run(out: Path, entries: Sequence[Entry], progress: Progress) -> Iterator[Run]:
    """If the run is interrupted, the tables still get the slides that it finished."""
    with open_results(out.resolve()) as results:
        run = Run(results, entries, progress)
        try:
            yield run
        except KeyboardInterrupt:
            write_tables(results)
            raise
