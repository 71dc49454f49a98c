"""The report of one slide."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from trephine.measurements.rows import Measurements
from trephine.objects import classes
from trephine.regions.scene import Scene
from trephine.reports import slide_pictures
from trephine.reports.page import write_page
from trephine.results.record import Cells
from trephine.settings import Settings
from trephine_models.morphometry.columns import COLUMNS

NORMAL_CELLULARITY = (0.30, 0.75)
"""In adults (Wong et al. 2024, doi 10.1093/ajcp/aqad129)."""
DIAMETER_EDGES_UM = np.arange(10, 71, 4)
LEAST_CERTAIN = 8


def write_slide_report(
    path: Path, row: Cells, rois: Sequence[Cells], measured: Measurements, scene: Scene, settings: Settings
) -> None:
    each = measured.megakaryocytes
    diameters = 2 * each["radius_um"][np.isfinite(each["radius_um"])]
    counts, _ = np.histogram(np.clip(diameters, *DIAMETER_EDGES_UM[[0, -1]]), DIAMETER_EDGES_UM)
    doubtful = np.where(each["review_rank"] <= LEAST_CERTAIN, each["review_rank"], np.nan)
    with ThreadPoolExecutor(1) as beside:
        overview = beside.submit(slide_pictures.overview, scene, measured)
        gallery = slide_pictures.gallery(scene, measured, each["radius_um"])
    write_page(
        path,
        "slide.html",
        row=row,
        rois=rois,
        settings=settings,
        columns=COLUMNS,
        colours=classes.COLOURS,
        normal=NORMAL_CELLULARITY,
        plain_cellularity=measured.slide.plain_cellularity,
        segments=[None if np.isnan(value) else value for value in measured.slide.segments],
        overview=overview.result(),
        cluster_map=slide_pictures.cluster_map(scene, measured) if len(each["radius_um"]) else None,
        cluster_colours=(slide_pictures.DENSE, slide_pictures.LOOSE, slide_pictures.SINGLE),
        gallery=gallery,
        doubtful=slide_pictures.gallery(scene, measured, doubtful) if len(diameters) > 2 * LEAST_CERTAIN else [],
        sized=len(diameters),
        histogram=list(zip(DIAMETER_EDGES_UM.tolist(), counts.tolist(), strict=False)),
    )
