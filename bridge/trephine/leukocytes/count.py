"""A differential count and its tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

import msgspec
import pandas as pd

from trephine.leukocytes.image import CELL_COLUMNS, CROPPED, EVIDENCE_COLUMNS
from trephine.results.names import Known
from trephine.results.record import REPORT
from trephine.tables import read_table, write_table
from trephine_models.leukocytes.differential import Share, differential
from trephine_models.leukocytes.model import NOT_FOUND, UNLIKE

CELLS, IMAGES, DIFFERENTIAL = "cells.csv", "images.csv", "differential.csv"
IMAGE_COLUMNS = ("slide", "status", "error", "warnings", "roi_source", "scale_source", "n_cells")
MOSTLY_UNLIKE = 0.1
"""Above this share of unfamiliar cells, the rest are no fair sample of the smear."""

Rows = dict[str, list[dict[str, Any]]]
"""Those of `cells.csv`, by slide."""


class Image(msgspec.Struct):
    """What `run.json` keeps of an image that has results."""

    warnings: list[str]
    roi_source: str
    scale_source: str
    n_cells: int
    detections_hash: str


@dataclass(frozen=True)
class Count:
    """What a results folder holds after a run. The tables include the images of earlier runs."""

    folder: Path
    cells: pd.DataFrame
    images: pd.DataFrame
    differential: list[Share]
    """Of all cells together."""
    by_slide: dict[str, list[Share]]
    """Of each image that is not a crop."""
    failed: dict[str, str]
    """Why, for the images of this run."""
    notes: list[str]

    @property
    def report(self) -> Path:
        return self.folder / REPORT

    @classmethod
    def of(
        cls,
        folder: Path,
        slides: Sequence[Known],
        images: Mapping[str, Image],
        rows: Rows,
        types: Sequence[str],
        failed: dict[str, str],
    ) -> Self:
        rows = {known.name: rows.get(known.name, []) for known in slides if known.name in images}
        columns = [*CELL_COLUMNS, *(f"p_{name}" for name in types), *EVIDENCE_COLUMNS]
        cells = pd.DataFrame([row for own in rows.values() for row in own], columns=columns)
        listed = pd.DataFrame(list(_image_rows(slides, images)), columns=IMAGE_COLUMNS).astype({"n_cells": "Int64"})
        by_slide = {
            name: differential((row["label"] for row in own), types)
            for name, own in rows.items()
            if images[name].roi_source != CROPPED
        }
        notes = _notes(cells)
        if changed := [name for name, own in rows.items() if len(own) != images[name].n_cells]:
            notes.append(
                f"{CELLS} has lost or gained rows of {len(changed)} earlier images, such as {changed[0]}, and the "
                "count follows it. Classify them again to restore their cells."
            )
        return cls(folder, cells, listed, differential(cells["label"], types), by_slide, failed, notes)

    def write_tables(self, into: Path) -> None:
        counts = {"": self.differential, **self.by_slide}
        shares = [{"slide": name, **asdict(one)} for name, own in counts.items() for one in own]
        write_table(into / CELLS, self.cells.round({"x_px": 1, "y_px": 1}))
        write_table(into / IMAGES, self.images)
        write_table(into / DIFFERENTIAL, pd.DataFrame(shares, columns=["slide", *(f.name for f in fields(Share))]))


def read_rows(folder: Path) -> Rows:
    rows: Rows = {}
    if (folder / CELLS).exists():
        text = "reason", "likeliest", "runner_up", "evidence", "oddest_feature"
        for row in read_table(folder / CELLS, required=CELL_COLUMNS, text=text).to_dict("records"):
            rows.setdefault(row["slide"], []).append({str(column): value for column, value in row.items()})
    return rows


def _image_rows(slides: Sequence[Known], images: Mapping[str, Image]) -> Iterator[dict[str, Any]]:
    for known in slides:
        row = {"slide": known.name, "status": "failed" if known.error else "ok", "error": known.error}
        if image := images.get(known.name):
            yield row | msgspec.structs.asdict(image) | {"warnings": " ".join(image.warnings)}
        elif known.error:
            yield row | {"warnings": ""}


def _notes(cells: pd.DataFrame) -> list[str]:
    unlike, missing = (int((cells["reason"] == reason).sum()) for reason in (UNLIKE, NOT_FOUND))
    notes = [] if len(cells) else ["No white cells were found."]
    if unlike:
        advice = (
            "The labelled rest is no fair sample, so do not use this count. If the stain or microscope is the cause,"
            if unlike > MOSTLY_UNLIKE * len(cells)
            else "If many ordinary cells are among them,"
        )
        notes.append(
            f"{unlike} of {len(cells)} cells are unlike the training cells, and are unclassified. {advice} fit the "
            "networks to your own cells with `trephine leukocytes train`."
        )
    if missing:
        notes.append(f"{missing} cropped images have no white cell at their centre, and count as unclassified.")
    return notes
