"""Every measured column of `slides.csv` and `rois.csv`, defined once."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Column:
    meaning: str
    combine: Literal["mean", "sum", "min", "max"] = "mean"
    """How the slides of one patient are combined; means are weighted by ROI area."""


BOOKKEEPING = (
    *("slide", "roi", "status", "error", "warnings", "method", "model_hash", "settings_hash", "reviewed"),
    *("mpp", "roi_source", "roi_area_mm2", "excluded_area_mm2"),
)
"""Columns that describe the run and not the marrow. They are never features."""


def statistic_names(measure: str, unit: str = "") -> tuple[str, ...]:
    """The columns of a measure's mean, standard deviation, skewness, kurtosis and entropy."""
    return (
        *(f"{measure}_mean{unit}", f"{measure}_sd{unit}"),
        *(f"{measure}_skewness", f"{measure}_kurtosis", f"{measure}_entropy_bits"),
    )


def _five_statistics(measure: str, unit: str, of: str) -> dict[str, Column]:
    kinds = "Mean", "Sample standard deviation", "Skewness", "Excess kurtosis", "Entropy"
    return {name: Column(f"{kind} of {of}") for name, kind in zip(statistic_names(measure, unit), kinds, strict=True)}


_MPN_STATISTICS = (
    _five_statistics("mk_nucleus_area", "_um2", "MK nuclear area")
    | _five_statistics("mk_nucleus_perimeter", "_um", "MK nuclear perimeter")
    | _five_statistics("mk_nucleus_circularity", "", "MK nuclear circularity")
    | _five_statistics("cell_density", "", "MK nuclear area / all nuclear area, over the ROIs or three equal parts")
)

COLUMNS = {
    "cellularity": Column("Nucleated-cell area / (nucleated-cell area + adipocyte area), 0 to 1"),
    "n_cells": Column("Nucleated cells: `Myeloid cell` and `Megakaryocyte` objects together", "sum"),
    "n_megakaryocytes": Column("Megakaryocytes (MKs)", "sum"),
    "n_adipocytes": Column("Adipocytes", "sum"),
    "cellularity_of_marrow_space": Column("Nucleated-cell area / (ROI − bone − artifacts)"),
    "cellularity_sd_along_core": Column("Standard deviation of cellularity over the segments of the core"),
    "cellularity_min_along_core": Column("Cellularity of the least cellular segment", "min"),
    "cellularity_max_along_core": Column("Cellularity of the most cellular segment", "max"),
    "fat_share": Column("Adipocyte area / ROI area"),
    "bone_share": Column("Bone area / ROI area"),
    "unassigned_share": Column("Share of the ROI under no object: sinuses, red cells, fibrous tissue, tears"),
    "myeloid_cells_per_mm2": Column("`Myeloid cell` objects / ROI area"),
    "mk_per_mm2": Column("MKs / ROI area"),
    "mk_area_share": Column("MK area / ROI area: the MK density of the CMLcGAN paper"),
    "mk_radius_mean_um": Column("Mean radius of the circle with an MK's area"),
    "mk_radius_sd_um": Column("Sample standard deviation of that radius"),
    "mk_radius_min_um": Column("Smallest such radius", "min"),
    "mk_radius_max_um": Column("Largest such radius", "max"),
    **_MPN_STATISTICS,
    "mk_area_mean_um2": Column("Mean MK area"),
    "mk_nucleus_eccentricity_mean": Column("Mean eccentricity of MK nuclei"),
    "mk_nucleus_max_caliper_mean_um": Column("Mean of the longest distance across an MK nucleus"),
    "mk_nucleus_min_caliper_mean_um": Column("Mean of the least width of an MK nucleus"),
    "mk_nucleus_to_cell_ratio_mean": Column("Mean of nuclear area / cell area"),
    "mk_nucleus_lobes_mean": Column("Mean number of nuclear lobes in the section"),
    "mk_nucleus_solidity_mean": Column("Mean of nuclear area / area of its convex hull; lobation lowers it"),
    "mk_chromasia_mean_od": Column("Mean haematoxylin optical density of MK nuclei; depends on the stain"),
    "mk_distance_to_bone_mean_um": Column("Mean gap between an MK and the nearest bone"),
    "mk_distance_to_mk_mean_um": Column("Mean gap between an MK and the nearest other MK"),
    "mk_dense_clusters_per_mm2": Column("Dense clusters / ROI area"),
    "mk_dense_cluster_size_mean": Column("Mean number of MKs in a dense cluster"),
    "mk_dense_cluster_size_max": Column("MKs in the largest dense cluster", "max"),
    "mk_dense_cluster_share": Column("Share of MKs that lie in a dense cluster"),
    "mk_loose_clusters_per_mm2": Column("Loose clusters / ROI area"),
    "mk_loose_cluster_size_mean": Column("Mean number of MKs in a loose cluster"),
    "mk_loose_cluster_size_max": Column("MKs in the largest loose cluster", "max"),
    "mk_loose_cluster_share": Column("Share of MKs that lie in a loose cluster"),
    "mk_dwarf_share": Column("Share of the sized MKs that are dwarf"),
    "mk_giant_share": Column("Share of the sized MKs that are giant"),
    "mk_paratrabecular_share": Column("Share of MKs that lie close to bone"),
    "adipocytes_per_mm2": Column("Adipocytes / ROI area"),
    "adipocyte_area_mean_um2": Column("Mean adipocyte area"),
    "adipocyte_area_median_um2": Column("Median adipocyte area"),
    "adipocyte_area_sd_um2": Column("Sample standard deviation of adipocyte area"),
}

CML_FEATURES = (
    *("mk_per_mm2", "myeloid_cells_per_mm2", "mk_area_share"),
    *("mk_radius_max_um", "mk_radius_min_um", "mk_radius_mean_um", "mk_radius_sd_um"),
)
MPN_FEATURES = (*_MPN_STATISTICS, "cellularity")
