"""The results folder of a count. Images of earlier runs keep their rows."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from trephine.errors import InputError
from trephine.files import write_file
from trephine.leukocytes.gallery import Gallery
from trephine.leukocytes.image import CELL_COLUMNS, CROPPED, EVIDENCE_COLUMNS, Counted, Options
from trephine.results.folder import backup_name, lock_folder
from trephine.results.names import Known, Names
from trephine.results.record import DETECTIONS, FORMAT_VERSION, RECORD, REPORT, decode, encode, file_hash
from trephine.tables import read_table, write_table
from trephine.workspaces.entry import Entry
from trephine_models.leukocytes.differential import Share, differential
from trephine_models.leukocytes.model import NOT_FOUND, UNLIKE
from trephine_models.leukocytes.storage import model_hash

CELLS, IMAGES, DIFFERENTIAL = "cells.csv", "images.csv", "differential.csv"
IMAGE_COLUMNS = ("slide", "status", "error", "warnings", "roi_source", "scale_source", "n_cells")
MOSTLY_UNLIKE = 0.1
"""Above this share of unfamiliar cells, the rest are no fair sample of the smear."""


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


class _Image(msgspec.Struct):
    warnings: list[str]
    roi_source: str
    scale_source: str
    n_cells: int
    detections_hash: str


class _Record(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    software_version: str
    model_hash: str
    network: str
    names: Names
    images: dict[str, _Image]


class Folder:
    def __init__(self, path: Path, entries: Sequence[Entry], options: Options) -> None:
        self.path, self.gallery, self._types = path, Gallery(), options.model.types
        self._rows: dict[str, list[dict[str, Any]]] = {}
        self._failed: dict[str, str] = {}
        self._record = _Record(
            software_version=version("trephine"),
            model_hash=model_hash(options.model),
            network=options.network,
            names=Names(),
            images={},
        )
        if (path / "slides.csv").exists() or ((path / CELLS).exists() and not (path / RECORD).exists()):
            raise InputError(f"{path}: holds results that are not a white-cell count. Choose another folder.")
        earlier = decode(path / RECORD, _Record) if (path / RECORD).exists() else self._record
        self._record.names, self._earlier = earlier.names, dict(earlier.images)
        in_run = {str(entry.path) for entry in entries}
        claim = partial(self._record.names.claim, finished=self._earlier, in_run=in_run)
        self.slides = [(claim(Known.of(entry)), entry) for entry in entries]
        if (earlier.model_hash, earlier.network) == (self._record.model_hash, options.network):
            self._keep_earlier()
        elif others := self._earlier.keys() - {known.name for known, _ in self.slides}:
            raise InputError(
                f"{path}: holds {len(others)} other images that were typed by another model or network, and one "
                "count cannot mix them. Choose another folder."
            )

    def _keep_earlier(self) -> None:
        if not (self._earlier and (self.path / CELLS).exists()):
            return
        self._record.images = dict(self._earlier)
        text = "reason", "likeliest", "runner_up", "evidence", "oddest_feature"
        for row in read_table(self.path / CELLS, required=CELL_COLUMNS, text=text).to_dict("records"):
            self._rows.setdefault(row["slide"], []).append({str(column): value for column, value in row.items()})

    def backup_path(self, name: str) -> Path:
        return self.path / name / backup_name()

    def objects_path(self, name: str) -> Path:
        """Where the image's cells go. A file there that is not as Trephine left it is first copied aside."""
        file, earlier = self.path / name / DETECTIONS, self._earlier.get(name)
        if file.exists() and (earlier is None or file_hash(file) != earlier.detections_hash):
            shutil.copy(file, self.backup_path(name))
        return file

    def accept(self, known: Known, counted: Counted) -> Path:
        """Take the image's rows in place of its earlier ones. Returns the file of its cells."""
        objects = self.path / known.name / DETECTIONS
        digest = file_hash(objects)
        image = _Image(counted.warnings, counted.roi_source, counted.scale_source, len(counted.rows), digest)
        self._record.images[known.name], self._rows[known.name], known.error = image, counted.rows, ""
        self.gallery.absorb(counted.gallery)
        return objects

    def fail(self, known: Known, why: str) -> None:
        self._failed[known.name] = known.error = why

    def save(self) -> Count:
        """Bring the tables up to date."""
        images = self._record.images
        rows = {
            known.name: self._rows.get(known.name, []) for known in self._record.names.slides if known.name in images
        }
        columns = [*CELL_COLUMNS, *(f"p_{name}" for name in self._types), *EVIDENCE_COLUMNS]
        cells = pd.DataFrame([row for own in rows.values() for row in own], columns=columns)
        whole = differential(cells["label"], self._types)
        by_slide = {
            name: differential((row["label"] for row in own), self._types)
            for name, own in rows.items()
            if images[name].roi_source != CROPPED
        }
        shares = [{"slide": name, **asdict(one)} for name, own in {"": whole, **by_slide}.items() for one in own]
        listed = pd.DataFrame(list(self._image_rows()), columns=IMAGE_COLUMNS).astype({"n_cells": "Int64"})
        # The record goes first: it is what marks the folder as a count's.
        write_file(self.path / RECORD, encode(self._record))
        write_table(self.path / CELLS, cells.round({"x_px": 1, "y_px": 1}))
        write_table(self.path / IMAGES, listed)
        write_table(self.path / DIFFERENTIAL, pd.DataFrame(shares, columns=["slide", *(f.name for f in fields(Share))]))
        return Count(self.path, cells, listed, whole, by_slide, self._failed, _notes(cells))

    def _image_rows(self) -> Iterator[dict[str, Any]]:
        for known in self._record.names.slides:
            row = {"slide": known.name, "status": "failed" if known.error else "ok", "error": known.error}
            if image := self._record.images.get(known.name):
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


@contextmanager
def open_folder(path: Path, entries: Sequence[Entry], options: Options) -> Iterator[Folder]:
    """For this run alone."""
    with lock_folder(path):
        yield Folder(path, entries, options)
