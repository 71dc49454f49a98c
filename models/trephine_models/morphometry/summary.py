"""From the measurements of a region's objects to its row."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from trephine_models.morphometry.columns import COLUMNS, statistic_names

Values = NDArray[np.float64]

MAX_DISAGREEMENT = 0.3
"""Between the two forms of cellularity."""
MIN_MARROW_UM2, MIN_MARROW_SHARE = 1000.0, 0.03

ENTROPY_BINS = {
    "mk_nucleus_area": np.arange(0, 1001, 25.0),
    "mk_nucleus_perimeter": np.arange(0, 201, 5.0),
    "mk_nucleus_circularity": np.linspace(0, 1, 21),
    "cell_density": np.linspace(0, 0.5, 101),
}
"""Edges. A value beyond the last counts in the last bin."""


@dataclass(frozen=True)
class Contents:
    """What lies in one region. Areas are in µm², and those of a class are clipped to the region."""

    area: float
    myeloid_area: float
    megakaryocyte_area: float
    fat_area: float
    bone_area: float
    myeloid_cells: int
    megakaryocytes: Mapping[str, Values]
    """A value of each measurement for each cell; NaN where it has none."""
    adipocyte_areas: Values
    """NaN for one that the image's edge cuts."""
    cell_densities: Values
    segment_cellularities: Values


def cellularity(cells: float, fat: float, bone: float, area: float) -> tuple[float, float, str]:
    """The form over cells and fat, the form over the marrow space, and why the first is withheld, if it is."""
    if cells + fat < max(MIN_MARROW_UM2, MIN_MARROW_SHARE * area):
        return np.nan, np.nan, "No cellularity: there are hardly any cells or adipocytes to measure."
    first, second = cells / (cells + fat), min(cells / max(area - bone, 1), 1)
    if abs(first - second) > MAX_DISAGREEMENT:
        reason = (
            f"No cellularity: cells take {first:.0%} of cells and fat, but {second:.0%} of the marrow space. "
            "Much of that space is neither, as in fibrosis, haemorrhage or an ROI that takes in glass."
        )
        return np.nan, second, reason
    return first, second, ""


def _of(values: Values, statistic: Callable[[Values], object], at_least: int = 1) -> float:
    values = values[np.isfinite(values)]
    return float(statistic(values)) if len(values) >= at_least else np.nan  # type: ignore[arg-type]


def _sd(values: Values) -> float:
    return _of(values, lambda some: some.std(ddof=1), 2)


def _five_statistics(measure: str, unit: str, values: Values) -> dict[str, float]:
    def moment(order: int) -> Callable[[Values], object]:
        return lambda v: np.mean(((v - v.mean()) / v.std()) ** order) if v.std() > 1e-6 * abs(v.mean()) else np.nan

    def entropy(some: Values) -> float:
        edges = ENTROPY_BINS[measure]
        shares = np.histogram(np.minimum(some, edges[-1]), edges)[0] / len(some)
        return float(np.sum(shares[shares > 0] * np.log2(1 / shares[shares > 0])))

    five = _of(values, np.mean), _sd(values), _of(values, moment(3), 3), _of(values, moment(4), 3) - 3
    return dict(zip(statistic_names(measure, unit), (*five, _of(values, entropy, 2)), strict=True))


def _clusters(kind: str, megakaryocytes: Mapping[str, Values], area_mm2: float) -> dict[str, float]:
    numbers = megakaryocytes[f"{kind}_cluster"]
    sizes = megakaryocytes[f"{kind}_cluster_size"][numbers > 0][np.unique(numbers[numbers > 0], return_index=True)[1]]
    return {
        f"mk_{kind}_clusters_per_mm2": len(sizes) / area_mm2,
        f"mk_{kind}_cluster_size_mean": _of(sizes, np.mean),
        f"mk_{kind}_cluster_size_max": _of(sizes, np.max),
        f"mk_{kind}_cluster_share": _of(np.minimum(numbers, 1), np.mean),
    }


def summarise(contents: Contents, sought: Collection[str]) -> tuple[dict[str, float], list[str]]:
    """Every column, and the warnings. `sought` holds those of `cell`, `megakaryocyte`, `adipocyte` and `bone` that the
    detector looks for; a column that depends on another is NaN.
    """
    mks, area, area_mm2, fat = contents.megakaryocytes, contents.area, contents.area / 1e6, contents.adipocyte_areas
    count, cell_area = len(mks["area_um2"]), contents.myeloid_area + contents.megakaryocyte_area
    first, second, reason = cellularity(cell_area, contents.fat_area, contents.bone_area, area)
    segments = contents.segment_cellularities
    if np.isnan(first):
        segments = segments[:0]
    by_need: dict[tuple[str, ...], dict[str, float]] = {
        ("cell",): {"myeloid_cells_per_mm2": contents.myeloid_cells / area_mm2},
        ("cell", "megakaryocyte"): {
            "n_cells": contents.myeloid_cells + count,
            **_five_statistics("cell_density", "", contents.cell_densities),
        },
        ("cell", "adipocyte"): {
            "cellularity": first,
            "cellularity_of_marrow_space": second,
            "cellularity_sd_along_core": _sd(segments),
            "cellularity_min_along_core": _of(segments, np.min, 2),
            "cellularity_max_along_core": _of(segments, np.max, 2),
            "unassigned_share": max(1 - (cell_area + contents.fat_area + contents.bone_area) / area, 0),
        },
        ("adipocyte",): {
            "n_adipocytes": len(fat),
            "fat_share": contents.fat_area / area,
            "adipocytes_per_mm2": len(fat) / area_mm2,
            "adipocyte_area_mean_um2": _of(fat, np.mean),
            "adipocyte_area_median_um2": _of(fat, np.median),
            "adipocyte_area_sd_um2": _sd(fat),
        },
        ("bone",): {"bone_share": contents.bone_area / area},
        ("bone", "megakaryocyte"): {
            "mk_distance_to_bone_mean_um": _of(mks["distance_to_bone_um"], np.mean),
            "mk_paratrabecular_share": _of(mks["paratrabecular"], np.mean),
        },
        ("megakaryocyte",): {
            "n_megakaryocytes": count,
            "mk_per_mm2": count / area_mm2,
            "mk_area_share": contents.megakaryocyte_area / area,
            "mk_radius_mean_um": _of(mks["radius_um"], np.mean),
            "mk_radius_sd_um": _sd(mks["radius_um"]),
            "mk_radius_min_um": _of(mks["radius_um"], np.min),
            "mk_radius_max_um": _of(mks["radius_um"], np.max),
            **_five_statistics("mk_nucleus_area", "_um2", mks["nucleus_area_um2"]),
            **_five_statistics("mk_nucleus_perimeter", "_um", mks["nucleus_perimeter_um"]),
            **_five_statistics("mk_nucleus_circularity", "", mks["nucleus_circularity"]),
            **{column: _of(mks[measure], np.mean) for column, measure in _MEANS.items()},
            **_clusters("dense", mks, area_mm2),
            **_clusters("loose", mks, area_mm2),
        },
    }
    row = dict.fromkeys(COLUMNS, np.nan)
    for needs, values in by_need.items():
        if set(needs) <= set(sought):
            row |= values
    return row, [reason] if reason and {"cell", "adipocyte"} <= set(sought) else []


_MEANS = {
    "mk_area_mean_um2": "area_um2",
    "mk_nucleus_eccentricity_mean": "nucleus_eccentricity",
    "mk_nucleus_max_caliper_mean_um": "nucleus_max_caliper_um",
    "mk_nucleus_min_caliper_mean_um": "nucleus_min_caliper_um",
    "mk_nucleus_to_cell_ratio_mean": "nucleus_to_cell_ratio",
    "mk_nucleus_lobes_mean": "nucleus_lobes",
    "mk_nucleus_solidity_mean": "nucleus_solidity",
    "mk_chromasia_mean_od": "chromasia_od",
    "mk_distance_to_mk_mean_um": "distance_to_mk_um",
    "mk_dwarf_share": "dwarf",
    "mk_giant_share": "giant",
}
