"""Showing calls in a QuPath project, as metadata of its entries."""

from pathlib import Path

from trephine.cohort.calls import Calls
from trephine.cohort.notes import naming
from trephine.cohort.slide_table import SlideTable
from trephine.errors import QuPathError
from trephine.results.names import Known, fingerprint_of
from trephine.workspaces.project import ProjectEntry, open_project


def write_calls(project: Path, calls: Calls, table: SlideTable) -> None:
    """Raises `QuPathError`, once the others are written, for slides that are not exactly one entry of the project."""
    unwritten = []
    with open_project(project, write=True) as entries:
        for prediction, slides in zip(calls.predictions, calls.slides, strict=True):
            scores = ", ".join(f"{name} {score:.2f}" for name, score in prediction.scores.items())
            for slide in slides:
                found = _entries_of(slide, table.origins.get(slide), entries)
                if len(found) == 1:
                    found[0].set_metadata({"call": prediction.call, "scores": scores})
                else:
                    unwritten.append(slide)
    if unwritten:
        raise QuPathError(naming(f"{project}: has no entry, or several, for these slides' calls", unwritten)[0])


def _entries_of(slide: str, origin: Known | None, entries: list[ProjectEntry]) -> list[ProjectEntry]:
    """The name counts only where nothing better is known, since another patient's `HE.svs` has it too."""
    if origin is None:
        return [entry for entry in entries if entry.name == slide]
    analysed = [entry for entry in entries if entry.key == origin.key]
    found = analysed or [entry for entry in entries if entry.path.resolve() == Path(origin.path).resolve()]
    # Another slide may have taken the file's place since.
    return [entry for entry in found if fingerprint_of(entry.path) in ("", origin.fingerprint)]
