"""Many objects of one class, as arrays."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import shapely
from numpy.typing import NDArray

from trephine.objects import classes
from trephine.objects.feature import Feature
from trephine.objects.geometry import snapped, valid_for_qupath

Geometries = NDArray[np.object_]

CONFIDENCE = classes.MEASUREMENT_PREFIX + "Confidence"
_FEATURES_AT_ONCE = 8192


@dataclass(frozen=True)
class Batch:
    """In full-resolution pixels."""

    kind: str
    """One of `classes.DETECTED`, or `classes.ARTIFACT` for tissue that the detector left out."""
    outlines: Geometries
    nuclei: Geometries
    """None for an object without one."""
    confidence: NDArray[np.float64]
    """NaN where there is none."""
    drawn: bool = False
    """Whether these are annotations that somebody drew."""
    snapped: bool = False
    """Whether the shapes are known to be valid and on QuPath's grid, and all or none to have a one-ring nucleus."""

    @classmethod
    def of(cls, kind: str, outlines: Geometries) -> "Batch":
        return cls(kind, outlines, np.full(len(outlines), None), np.full(len(outlines), np.nan))

    @classmethod
    def joined(cls, kind: str, batches: Iterable["Batch"]) -> "Batch":
        parts = [cls.of(kind, np.empty(0, object)), *batches]
        arrays = zip(*((part.outlines, part.nuclei, part.confidence) for part in parts), strict=True)
        outlines, nuclei, confidence = map(np.concatenate, arrays)
        return cls(kind, outlines, nuclei, confidence)

    def __len__(self) -> int:
        return len(self.outlines)

    def __getitem__(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "Batch":
        outlines, nuclei, confidence = self.outlines[chosen], self.nuclei[chosen], self.confidence[chosen]
        return replace(self, outlines=outlines, nuclei=nuclei, confidence=confidence)

    @cached_property
    def anchors(self) -> NDArray[np.float64]:
        """The point that decides each object's ROI: its nucleus centroid, or its own if it has no nucleus."""
        return shapely.get_coordinates(
            shapely.centroid(np.where(shapely.is_missing(self.nuclei), self.outlines, self.nuclei))
        )

    def features(self) -> Iterator[Feature]:
        colour, name = classes.COLOURS[self.kind], "Out of focus" if self.kind == classes.ARTIFACT else None
        for outline, nucleus, confidence in zip(self.outlines, self.nuclei, self.confidence, strict=True):
            is_cell = self.kind in (classes.MYELOID_CELL, classes.MEGAKARYOCYTE)
            object_type = "annotation" if self.drawn or not outline.area else "cell" if is_cell else "detection"
            measurements = {CONFIDENCE: float(confidence)} if np.isfinite(confidence) else {}
            yield Feature(outline, object_type, self.kind, nucleus, name, colour=colour, measurements=measurements)


def batches_of(features: Iterable[Feature]) -> Iterator[Batch]:
    """The objects of Trephine's classes among `features`. Each point of class `Megakaryocyte` is one without a size."""
    waiting: dict[tuple[str, bool], list[Feature]] = {}

    def batch(kind: str, drawn: bool) -> Batch:
        some = waiting.pop((kind, drawn))
        outlines, nuclei = np.empty((2, len(some)), object)
        outlines[:], nuclei[:] = [one.geometry for one in some], [one.nucleus for one in some]
        nuclei[~(shapely.area(nuclei) > 0)] = None
        whole = Batch(
            kind, outlines, nuclei, np.array([one.measurements.get(CONFIDENCE, np.nan) for one in some]), drawn
        )
        areas = whole[shapely.area(outlines) > 0]
        if kind != classes.MEGAKARYOCYTE:
            return areas
        points = shapely.get_parts(outlines[shapely.get_dimensions(outlines) == 0])
        return replace(Batch.joined(kind, [areas, Batch.of(kind, points)]), drawn=drawn)

    for feature in features:
        kind, drawn = classes.known_class(feature.classification), feature.object_type == "annotation"
        if kind and (kind in classes.DETECTED or (kind == classes.ARTIFACT and not drawn)):
            waiting.setdefault((kind, drawn), []).append(feature)
            if len(waiting[kind, drawn]) == _FEATURES_AT_ONCE:
                yield batch(kind, drawn)
    for kind, drawn in list(waiting):
        yield batch(kind, drawn)


def valid_areas(areas: Geometries) -> Geometries:
    """As QuPath will hold them, so that measuring them again from the file gives the same figures. None stays None."""
    areas = snapped(areas)
    for index in np.flatnonzero(~shapely.is_valid(areas) & ~shapely.is_missing(areas)):
        areas[index] = valid_for_qupath(areas[index])
    return areas
