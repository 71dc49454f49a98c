"""Counting one image: its cells as table rows and as QuPath objects."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import shapely

from trephine.errors import SlideError
from trephine.leukocytes.cell_types import class_name
from trephine.leukocytes.failures import printable
from trephine.leukocytes.gallery import Gallery, Portrait
from trephine.leukocytes.regions import WHOLE_IMAGE, smear_regions
from trephine.leukocytes.scanning import Placed, cells_in, read_single, scale_of
from trephine.objects.classes import MEASUREMENT_PREFIX
from trephine.objects.feature import Feature
from trephine.objects.geojson import write_features
from trephine.progress import Progress
from trephine.regions.rois import Regions
from trephine.workspaces.entry import Entry
from trephine_models.leukocytes.differential import differential
from trephine_models.leukocytes.features import measure
from trephine_models.leukocytes.finding import centred_cell
from trephine_models.leukocytes.model import UNCLASSIFIED, Call, Model

CROPPED = "cropped"
COLOURS = {
    "basophil": (120, 0, 200),
    "eosinophil": (240, 110, 0),
    "lymphocyte": (0, 110, 255),
    "monocyte": (0, 170, 170),
    "neutrophil": (0, 180, 60),
    UNCLASSIFIED: (255, 0, 0),
}
CELL_COLUMNS = ("image", "slide", "cell", "x_px", "y_px", "label", "reason")
EVIDENCE_COLUMNS = ("likeliest", "runner_up", "evidence", "strangeness", "oddest_feature")
FEATURES_CITED = 3


@dataclass(frozen=True)
class Options:
    model: Model
    network: str
    cropped: bool
    mpp: float | None
    roi_class: str | None
    write_back: bool
    overwrite: bool


@dataclass
class Counted:
    roi_source: str
    scale_source: str
    warnings: list[str]
    rows: list[dict[str, Any]] = field(default_factory=list)
    gallery: Gallery = field(default_factory=Gallery)
    rois: list[tuple[Feature, dict[str, float]]] = field(default_factory=list)
    """The user's ROIs, each with its differential count."""


def count_image(entry: Entry, name: str, objects: Path, options: Options, progress: Progress) -> Counted:
    """Type the image's white cells, and write them to the GeoJSON file `objects` as they are found."""
    with entry.open_slide() as slide:
        if options.cropped:
            placed, scale_source = read_single(slide, options.mpp, centred_cell)
            counted = Counted(CROPPED, scale_source, [])
            write_features(objects, _typed([placed], entry, name, options, counted))
            return counted
        regions = smear_regions(slide, entry.annotations(), options.roi_class, options.model.types)
        if regions.whole.is_empty:
            raise SlideError(f"{entry.path}: nothing is left of it once artifacts are taken away.")
        scale = scale_of(slide, regions.whole, options.mpp)
        counted = Counted(regions.source, scale.source, [*regions.warnings, *scale.warnings])
        found = cells_in(slide, regions.whole, scale, lambda done, total: progress(name, done, total))
        write_features(objects, _typed(found, entry, name, options, counted))
    if regions.source != WHOLE_IMAGE:
        counted.rois = list(_per_roi(regions, counted.rows, options.model))
    return counted


def _typed(
    found: Iterable[Placed | None], entry: Entry, name: str, options: Options, into: Counted
) -> Iterator[Feature]:
    for number, placed in enumerate(found, 1):
        cell = placed.cell if placed else None
        (call,) = options.model.classify(measure(cell)[None], options.network)
        x, y = placed.centre.tolist() if placed else (None, None)
        image = printable(entry.path.name)
        row = dict(zip(CELL_COLUMNS, (image, name, number, x, y, call.label, call.reason), strict=True))
        into.rows.append(row | _grounds(call))
        into.gallery.offer(Portrait(name, number, call, cell))
        if placed:
            yield _feature(placed, number, call)


def _grounds(call: Call) -> dict[str, Any]:
    if not call.probabilities:
        return {}
    cited = "; ".join(f"{feature} {odds:+.1f}" for feature, odds in call.evidence[:FEATURES_CITED])
    values = *list(call.probabilities)[:2], cited, round(call.strangeness, 3), call.oddest_feature
    probabilities = {f"p_{name}": round(value, 8) for name, value in call.probabilities.items()}
    return probabilities | dict(zip(EVIDENCE_COLUMNS, values, strict=True))


def _feature(placed: Placed, number: int, call: Call) -> Feature:
    values = {f"P({name})": value for name, value in sorted(call.probabilities.items())}
    values |= {"Cell number": number, "Strangeness": call.strangeness}
    return Feature(
        placed.outline(placed.cell.body),
        "cell",
        class_name(call.label),
        nucleus=placed.outline(placed.cell.nucleus),
        colour=COLOURS.get(call.label),
        measurements={MEASUREMENT_PREFIX + name: value for name, value in values.items()},
    )


def _per_roi(regions: Regions, rows: list[dict[str, Any]], model: Model) -> Iterator[tuple[Feature, dict[str, float]]]:
    for roi, area in zip(regions.rois, regions.areas, strict=True):
        shapely.prepare(area)
        labels = [row["label"] for row in rows if shapely.intersects_xy(area, row["x_px"], row["y_px"])]
        shares = {f"{one.label.capitalize()} %": 100 * one.share for one in differential(labels, model.types)}
        yield roi, {"White cells": len(labels), **shares}
