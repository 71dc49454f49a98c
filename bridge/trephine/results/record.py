"""`run.json`: how a slide's results came about, and its rows."""

import hashlib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from trephine.errors import InputError

FORMAT_VERSION = 1
RECORD, DETECTIONS, ROIS, REPORT = "run.json", "detections.geojson", "rois.geojson", "report.html"

Cells = dict[str, float | str | bool | None]
_Stored = TypeVar("_Stored")


class Provenance(msgspec.Struct, frozen=True):
    """What made a slide's objects."""

    method: str
    model_hash: str
    classes: tuple[str, ...]
    """Those that the detector looks for."""


class Record(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    software_version: str
    method: str
    model_hash: str
    settings: dict[str, Any]
    classes: tuple[str, ...]
    device: str
    mpp_given: float | None
    roi_class: str | None
    objects_source: str
    """`analysis`, or where `measure` read them: `project`, `geojson` or `results folder`."""
    inputs_hash: str
    """Of the pixels, annotations, settings and model that the objects were detected with."""
    detections_hash: str
    """Of `detections.geojson` as Trephine last wrote it."""
    timings_s: dict[str, float]
    row: Cells
    roi_rows: list[Cells]

    @property
    def provenance(self) -> Provenance:
        return Provenance(self.method, self.model_hash, self.classes)


class _Versioned(msgspec.Struct):
    format_version: int


def encode(stored: msgspec.Struct) -> bytes:
    return msgspec.json.format(msgspec.json.encode(stored), indent=1) + b"\n"


def decode(path: Path, kind: type[_Stored]) -> _Stored:
    try:
        content = path.read_bytes()
        if msgspec.json.decode(content, type=_Versioned).format_version > FORMAT_VERSION:
            raise InputError(f"{path}: was written by a newer Trephine. Upgrade, or choose another results folder.")
        return msgspec.json.decode(content, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: is damaged ({error}). Restore it, or choose another results folder.") from error


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
