"""Scoring a model on labelled patches, by the objects that an analysis would give."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from numpy.typing import NDArray

from trephine.detection.engine import Engine
from trephine.detection.network import NetworkDetector
from trephine.measurements.tally import inside
from trephine.objects import classes
from trephine.objects.batch import Batch
from trephine.objects.labelling import labels_of
from trephine.objects.raster import stroke
from trephine.progress import Progress
from trephine.settings import Settings
from trephine.slides.slide import Rgb
from trephine.training.patch import Patch
from trephine_models.training import scores

NUCLEUS_MATCH_UM, MIN_IOU = 4.0, 0.5
RIGHT, FALSE, MISSED = (0, 200, 80), (255, 40, 0), (0, 90, 255)


@dataclass(frozen=True)
class _PatchSlide:
    """A `Slide` that is read only at its own resolution."""

    path: Path
    pixels: Rgb
    pixel_size_um: tuple[float, float]

    @property
    def size_px(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def read(self, box: tuple[float, float, float, float], size: tuple[int, int]) -> Rgb:
        left, top = round(box[0]), round(box[1])
        return np.ascontiguousarray(self.pixels[top : top + size[1], left : left + size[0]])

    def scanned(self, size: tuple[int, int]) -> None:
        return None


def judge(
    engine: Engine,
    patches: Sequence[Patch],
    settings: Settings,
    progress: Progress,
    overlay: Callable[[Patch, Rgb], None] | None = None,
) -> pd.DataFrame:
    """A row for each class that is labelled and that the model looks for."""
    pixel_um = engine.weights.preset.pixel_size_um
    pixels: dict[str, scores.Counts] = defaultdict(lambda: np.zeros(4, np.int64))
    objects: dict[str, scores.Counts] = defaultdict(lambda: np.zeros(3, np.int64))
    for number, patch in enumerate(patches):
        progress("Scoring", number, len(patches))
        slide = _PatchSlide(Path(patch.slide), patch.pixels, (pixel_um, pixel_um))
        detector = NetworkDetector(engine, slide, slide.pixel_size_um, lambda coloured: coloured, settings)
        batches = list(detector.detect(patch.region, lambda done, total: None))
        found = {kind: Batch.joined(kind, (b for b in batches if b.kind == kind)) for kind in classes.DETECTED}
        drawn, true = (labels_of(some, patch.pixels.shape[:2]) for some in (found, patch.objects))
        picture, mask = patch.pixels.copy(), patch.mask
        for kind, layer in zip(classes.DETECTED, ("cells", "megakaryocytes", "adipocytes", "bone"), strict=True):
            if kind not in patch.labelled or classes.MAP_NAMES[kind] not in engine.weights.maps_taught:
                continue
            pixels[kind] += scores.pixel_counts(getattr(drawn, layer) > 0, getattr(true, layer) > 0, mask)
            if kind != classes.BONE and (patch.single_cells or kind != classes.MYELOID_CELL):
                objects[kind] += _match(found[kind], patch, pixel_um, picture)
        if overlay:
            stroke(picture, [patch.region], classes.COLOURS[classes.VALIDATION], 2)
            overlay(patch, picture)
    rows = [
        {
            "class": kind,
            **scores.pixel_scores(counts),
            **(scores.object_scores(objects[kind]) if kind in objects else {}),
        }
        for kind, counts in pixels.items()
    ]
    columns = ["class", *scores.pixel_scores(np.zeros(4, np.int64)), *scores.object_scores(np.zeros(3, np.int64))]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(("labelled", "found", "false"), "Int64"))


def _match(found: Batch, patch: Patch, pixel_um: float, picture: Rgb) -> scores.Counts:
    """Count the right, false and missed objects whose centres lie in the region, and draw them."""
    true = patch.objects[found.kind]
    if found.kind == classes.MYELOID_CELL:
        centres = shapely.STRtree(shapely.points(true.anchors))
        pairs = centres.query(shapely.points(found.anchors), "dwithin", NUCLEUS_MATCH_UM / pixel_um)
    else:
        pairs = shapely.STRtree(true.outlines).query(found.outlines, "intersects")
        one, other = found.outlines[pairs[0]], true.outlines[pairs[1]]
        overlap = shapely.area(shapely.intersection(one, other))
        pairs = pairs[:, overlap >= MIN_IOU * (shapely.area(one) + shapely.area(other) - overlap)]
    pairs = scores.matched(pairs, len(found), len(true))

    def paired(batch: Batch, indices: NDArray[np.intp]) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(batch)), indices)

    counted = inside(patch.region, true.anchors)
    right, missed = found[pairs[0][counted[pairs[1]]]], true[counted & ~paired(true, pairs[1])]
    false = found[inside(patch.region, found.anchors) & ~paired(found, pairs[0])]
    for batch, colour in (right, RIGHT), (false, FALSE), (missed, MISSED):
        if found.kind == classes.MYELOID_CELL:
            stroke(picture, np.where(shapely.is_missing(batch.nuclei), batch.outlines, batch.nuclei), colour)
        else:
            stroke(picture, batch.outlines, colour, 2)
    return np.array([len(right), len(false), len(missed)])
