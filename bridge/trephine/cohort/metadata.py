"""Showing calls in a QuPath project, as metadata of its entries."""

from collections import defaultdict
from pathlib import Path

from trephine.cohort.calls import Calls
from trephine.cohort.notes import naming
from trephine.errors import QuPathError
from trephine.objects.classes import MEASUREMENT_PREFIX
from trephine.workspaces.project import open_project


def write_calls(project: Path, calls: Calls) -> None:
    """Raises `QuPathError`, once the others are written, for slides that are not exactly one entry of the project."""
    unwritten = []
    with open_project(project, write=True) as entries:
        by_name = defaultdict(list)
        for entry in entries:
            by_name[entry.name].append(entry)
        for prediction, slides in zip(calls.predictions, calls.slides, strict=True):
            scores = ", ".join(f"{name} {score:.2f}" for name, score in prediction.scores.items())
            for slide in slides:
                if len(by_name[slide]) != 1:
                    unwritten.append(slide)
                    continue
                by_name[slide][0].set_metadata(
                    {f"{MEASUREMENT_PREFIX}call": prediction.call, f"{MEASUREMENT_PREFIX}scores": scores}
                )
    if unwritten:
        raise QuPathError(naming(f"{project}: no call was written, as no entry or several have the name", unwritten)[0])
