"""Keeping what measuring needs of a slide's objects: a few numbers for each small cell, and the large outlines."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from trephine.objects import classes
from trephine.objects.batch import Batch, Geometries
from trephine.objects.geometry import valid_for_qupath

SAME_OBJECT_OVERLAP = 0.5
_OUTLINES_AT_ONCE = 256


def inside(region: Geometry, points: NDArray[np.floating]) -> NDArray[np.bool_]:
    shapely.prepare(region)
    return np.asarray(shapely.intersects_xy(region, points[:, 0], points[:, 1]))


def clipped_areas(region: Geometry, outlines: Geometries) -> NDArray[np.float64]:
    """How much of each outline lies in `region`."""
    shapely.prepare(region)
    whole = shapely.contains(region, outlines)
    areas = np.where(whole, shapely.area(outlines), 0.0)
    crossing = np.flatnonzero(~whole)
    crossing = crossing[shapely.intersects(region, outlines[crossing])]
    # Clipping takes time in proportion to the region's vertices, so cut out the part near a few outlines first.
    for start in range(0, len(crossing), _OUTLINES_AT_ONCE):
        some = crossing[start : start + _OUTLINES_AT_ONCE]
        near = region.intersection(shapely.box(*shapely.total_bounds(outlines[some])).buffer(1, join_style="mitre"))
        areas[some] = shapely.area(shapely.intersection(near, outlines[some]))
    return areas


@dataclass(frozen=True)
class Objects:
    """A slide's objects, each once. In full-resolution pixels."""

    cell_anchors: NDArray[np.float32]
    cell_areas: NDArray[np.float32]
    cell_nuclear_areas: NDArray[np.float32]
    myeloid_area_in: Sequence[float]
    """For each region of the tally."""
    large: dict[str, Batch]
    """Megakaryocytes, adipocytes, bone and artifacts."""


class Tally:
    def __init__(self, regions: Sequence[Geometry]) -> None:
        self._regions, self._boxes = regions, shapely.STRtree(regions)
        self._cells = [np.empty((0, 4), np.float32)]
        self._count = 0
        self._clipped: list[list[tuple[NDArray[np.int32], NDArray[np.float32]]]] = [[] for _ in regions]
        self._large: dict[tuple[str, bool], list[Batch]] = defaultdict(list)

    def add(self, batch: Batch) -> None:
        if not len(batch):
            return
        if batch.kind != classes.MYELOID_CELL:
            self._large[batch.kind, batch.drawn].append(batch)
            return
        whole, around = shapely.area(batch.outlines), shapely.box(*shapely.total_bounds(batch.outlines))
        self._cells.append(np.c_[batch.anchors, whole, shapely.area(batch.nuclei)].astype("f4"))
        for index in self._boxes.query(around):
            region = self._regions[index]
            areas = whole if region.covers(around) else clipped_areas(region, batch.outlines)
            some = np.flatnonzero(areas)
            self._clipped[index].append(((some + self._count).astype(np.int32), areas[some].astype(np.float32)))
        self._count += len(batch)

    def objects(self) -> Objects:
        """What somebody drew wins over what was detected in the same place."""
        cells = np.concatenate(self._cells)
        kinds = classes.MEGAKARYOCYTE, classes.ADIPOCYTE, classes.BONE, classes.ARTIFACT
        drawn = {kind: _distinct(Batch.joined(kind, self._large[kind, True])) for kind in kinds}
        covered = shapely.union_all([one for batch in drawn.values() for one in batch.outlines if one.area])
        large = {kind: _merged(drawn[kind], Batch.joined(kind, self._large[kind, False]), covered) for kind in kinds}
        counted = ~inside(covered, cells)
        areas = [sum(float(part[counted[some]].sum(dtype=float)) for some, part in parts) for parts in self._clipped]
        cells = cells if counted.all() else cells[counted]
        return Objects(cells[:, :2], cells[:, 2], cells[:, 3], areas, large)


def _same(first: Geometries, second: Geometries) -> NDArray[np.intp]:
    """Pairs of indices that stand for one object: they mostly overlap, or one is a point in the other."""
    pairs = shapely.STRtree(second).query(first, "intersects")
    one, other = first[pairs[0]], second[pairs[1]]
    smaller = np.minimum(shapely.area(one), shapely.area(other))
    return np.asarray(pairs[:, shapely.area(shapely.intersection(one, other)) >= SAME_OBJECT_OVERLAP * smaller])


def _distinct(batch: Batch) -> Batch:
    """Of outlines drawn twice, the larger."""
    batch = batch[np.argsort(-shapely.area(batch.outlines), kind="stable")]
    larger, smaller = _same(batch.outlines, batch.outlines)
    return batch[np.setdiff1d(np.arange(len(batch)), smaller[larger < smaller])]


def _merged(drawn: Batch, detected: Batch, covered: Geometry) -> Batch:
    if detected.kind == classes.ARTIFACT or not (len(drawn) or covered.area):
        return detected
    if detected.kind == classes.BONE:
        rest = shapely.get_parts(shapely.difference(detected.outlines, covered))
        parts = shapely.get_parts(shapely.union_all([*drawn.outlines, *rest]))
        return Batch.of(classes.BONE, parts[shapely.area(parts) > 0])
    own, twin = _same(drawn.outlines, detected.outlines)
    is_point = shapely.area(drawn.outlines) == 0
    for index, other in zip(own, twin, strict=True):
        if drawn.nuclei[index] is None and detected.nuclei[other] is not None and not is_point[index]:
            nucleus = valid_for_qupath(detected.nuclei[other].intersection(drawn.outlines[index]))
            drawn.nuclei[index] = nucleus if nucleus.area else None
    replaced = clipped_areas(covered, detected.outlines) >= SAME_OBJECT_OVERLAP * shapely.area(detected.outlines)
    replaced[twin[~is_point[own]]] = True
    marks_only = np.setdiff1d(np.arange(len(drawn)), own[is_point[own]])
    return Batch.joined(drawn.kind, [drawn[marks_only], detected[~replaced]])
