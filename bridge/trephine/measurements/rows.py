"""The rows of a slide and of its ROIs."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from trephine.measurements.megakaryocytes import measure_megakaryocytes
from trephine.measurements.parts import Axis
from trephine.measurements.tally import Objects, Tally, clipped_areas, inside
from trephine.objects import classes
from trephine.regions.scene import Scene
from trephine.settings import Settings
from trephine_models.morphometry.columns import COLUMNS
from trephine_models.morphometry.summary import Contents, Values, cellularity, summarise

DENSITY_PARTS = 3
MIN_SEGMENT_UM2 = 50_000.0
SMALL_REGION_MM2 = 0.01


@dataclass(frozen=True)
class Row:
    values: dict[str, float]
    warnings: list[str]
    cell_density: float = np.nan
    segments: Sequence[float] = ()
    """Cellularity along the region's length."""
    plain_cellularity: float = np.nan
    """Over cells and fat, even where the `cellularity` column is withheld."""


@dataclass(frozen=True)
class Measurements:
    objects: Objects
    megakaryocytes: dict[str, Values]
    """For each of `objects`' megakaryocytes."""
    slide: Row
    rois: list[Row]


def new_tally(scene: Scene) -> Tally:
    """Its regions are each ROI and then, if there are several, all together."""
    areas = scene.regions.areas
    return Tally([*areas, scene.regions.whole] if len(areas) > 1 else areas)


def measure_objects(tally: Tally, scene: Scene, settings: Settings, sought: Collection[str]) -> Measurements:
    """`sought` are the classes that the detector looks for."""
    objects = tally.objects()
    excluded = shapely.union_all(objects.large[classes.ARTIFACT].outlines)
    whole = scene.regions.whole.difference(excluded) if excluded.area else scene.regions.whole
    megakaryocytes = objects.large[classes.MEGAKARYOCYTE]
    objects.large[classes.MEGAKARYOCYTE] = megakaryocytes[inside(whole, megakaryocytes.anchors)]
    each = measure_megakaryocytes(objects, scene, settings, bone_sought=classes.BONE in sought)
    rows = _Rows(objects, each, scene, settings, sought, whole)
    rois = [rows.of(index, area, excluded) for index, area in enumerate(scene.regions.areas)]
    densities = np.array([roi.cell_density for roi in rois]) if len(rois) >= DENSITY_PARTS else None
    slide = rows.of(-1, scene.regions.whole, excluded, densities) if len(rois) > 1 else rois[0]
    return Measurements(objects, each, slide, rois)


class _Rows:
    def __init__(
        self,
        objects: Objects,
        each: dict[str, Values],
        scene: Scene,
        settings: Settings,
        sought: Collection[str],
        whole: Geometry,
    ) -> None:
        self._objects, self._each, self._scene, self._settings = objects, each, scene, settings
        self._sought = [classes.MAP_NAMES[kind] for kind in sought]
        fat = objects.large[classes.ADIPOCYTE]
        self._fat_sizes = np.where(scene.is_whole(fat.outlines), shapely.area(fat.outlines), np.nan)
        self._fat_anchors = _anchors_within(whole, fat.outlines, fat.anchors)

    def of(self, index: int, drawn: Geometry, excluded: Geometry, densities: Values | None = None) -> Row:
        objects, to_um2 = self._objects, self._scene.pixel_area_um2
        region = drawn.difference(excluded) if excluded.area else drawn
        sizes = {"roi_area_mm2": region.area * to_um2 / 1e6}
        sizes["excluded_area_mm2"] = max(drawn.area - region.area, 0) * to_um2 / 1e6
        if region.area * to_um2 < 1:
            return Row(sizes | dict.fromkeys(COLUMNS, np.nan), ["Nothing is left of this ROI to measure."])
        mks, fat, bone = (objects.large[kind] for kind in (classes.MEGAKARYOCYTE, classes.ADIPOCYTE, classes.BONE))
        mk_areas, fat_areas, bone_areas = (clipped_areas(region, one.outlines) * to_um2 for one in (mks, fat, bone))
        own_cells, own_mks = inside(region, objects.cell_anchors), inside(region, mks.anchors)
        anchors, axis = objects.cell_anchors[own_cells], Axis(region, self._scene.pixel_size_um)

        thirds = axis.equal_areas(DENSITY_PARTS)
        mk_nuclear = axis.totals(thirds, mks.anchors[own_mks], np.nan_to_num(shapely.area(mks.nuclei[own_mks])))
        nuclear = mk_nuclear + axis.totals(thirds, anchors, np.nan_to_num(objects.cell_nuclear_areas[own_cells]))

        cuts = axis.equal_lengths(self._settings.core_segment_um)
        cells_along = axis.totals(cuts, anchors, objects.cell_areas[own_cells] * to_um2)
        cells_along += axis.totals(cuts, mks.anchors, mk_areas)
        along = zip(cells_along, axis.totals(cuts, fat.anchors, fat_areas), axis.areas_um2(cuts), strict=True)
        bone_share = bone_areas.sum() / (region.area * to_um2)
        segments = [
            cellularity(cells, fatty, bone_share * area, area)[0] if area >= MIN_SEGMENT_UM2 else np.nan
            for cells, fatty, area in along
        ]
        contents = Contents(
            area=region.area * to_um2,
            myeloid_area=objects.myeloid_area_in[index] * to_um2,
            megakaryocyte_area=mk_areas.sum(),
            fat_area=fat_areas.sum(),
            bone_area=bone_areas.sum(),
            myeloid_cells=int(own_cells.sum()),
            megakaryocytes={name: values[own_mks] for name, values in self._each.items()},
            adipocyte_areas=self._fat_sizes[inside(region, self._fat_anchors)] * to_um2,
            cell_densities=_ratio(mk_nuclear, nuclear) if densities is None else densities,
            segment_cellularities=np.array(segments),
        )
        values, warnings = summarise(contents, self._sought)
        if sizes["excluded_area_mm2"] > 0:
            share = 1 - region.area / drawn.area
            warnings.append(f"{sizes['excluded_area_mm2']:.3f} mm² ({share:.1%}) is out of focus and was left out.")
        if sizes["roi_area_mm2"] < SMALL_REGION_MM2:
            warnings.append(f"Only {contents.area:.0f} µm² was measured, too little to stand for the marrow.")
        cell_area = contents.myeloid_area + contents.megakaryocyte_area
        plain, density = _ratio(
            np.array([cell_area, mk_nuclear.sum()]), np.array([cell_area + contents.fat_area, nuclear.sum()])
        )
        return Row(sizes | values, warnings, density, segments, plain)


def _ratio(part: Values, whole: Values) -> Values:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)


def _anchors_within(region: Geometry, outlines: NDArray[np.object_], centroids: Values) -> Values:
    """An adipocyte that only reaches into the ROIs is counted too, in the one that it reaches into."""
    anchors = centroids.copy()
    outside = np.flatnonzero(~inside(region, centroids))
    outside = outside[shapely.intersects(region, outlines[outside])]
    parts = shapely.intersection(region, outlines[outside])
    reaching = shapely.area(parts) > 0
    anchors[outside[reaching]] = shapely.get_coordinates(shapely.point_on_surface(parts[reaching]))
    return anchors
