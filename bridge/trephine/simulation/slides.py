"""`simulate`: slide files with exact labels."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
import tifffile

from trephine.errors import InputError, UsageError
from trephine.files import replacing
from trephine.objects import classes
from trephine.objects.feature import Feature
from trephine.objects.geojson import write_features
from trephine.objects.labelling import objects_of
from trephine.objects.raster import polygons_of, smoothed
from trephine.progress import Progress, silent
from trephine.tables import write_table
from trephine_models.simulator.cohort import DIAGNOSES, simulate_patient
from trephine_models.simulator.marrow import Section, simulate_section

PIXEL_UM = 0.5
MIN_SIDE_UM, MAX_SIDE_UM = 200, 2500
GLASS_MARGIN_SHARE = 0.05


def simulate(
    out: Path | str,
    *,
    slides: int = 6,
    side_um: float = 600,
    seed: int = 0,
    truth: bool = True,
    progress: Progress = silent,
) -> list[Path]:
    """Write square slides of simulated marrow, each with its ROI, and `labels.csv` with a made-up diagnosis for each.

    With `truth`, the folder `labelled` holds the same slides with every object as GeoJSON, for `train` and `evaluate`.
    """
    if not MIN_SIDE_UM <= side_um <= MAX_SIDE_UM or slides < 1:
        raise UsageError(f"Simulate at least one slide, with a side of {MIN_SIDE_UM} to {MAX_SIDE_UM} µm.")
    out = Path(out)
    if (out / "labels.csv").exists() and not any(out.glob("simulated-*.tif")):
        raise InputError(f"{out}: holds a labels.csv that simulating would replace. Choose another folder.")
    paths, rows = [], []
    for number, diagnosis in zip(range(slides), itertools.cycle(DIAGNOSES)):
        progress("Simulating slides", number, slides)
        rng = np.random.default_rng([seed, number])
        marrow = simulate_patient(diagnosis, rng, GLASS_MARGIN_SHARE * side_um)
        side_px = round(side_um / PIXEL_UM)
        path = out / f"simulated-{number + 1:02}.tif"
        _write(path, simulate_section(marrow, (side_px, side_px), PIXEL_UM, int(rng.integers(2**32))), truth=truth)
        paths.append(path)
        rows.append({"slide": path.stem, "diagnosis": diagnosis, "patient": f"simulated-patient-{number + 1:02}"})
    write_table(out / "labels.csv", pd.DataFrame(rows))
    return paths


def _write(path: Path, section: Section, *, truth: bool) -> None:
    with replacing(path) as scratch:
        per_cm = 1e4 / PIXEL_UM
        tifffile.imwrite(
            scratch,
            section.pixels,
            tile=(256, 256),
            compression="zlib",
            compressionargs={"level": 1},
            resolution=(per_cm, per_cm),
            resolutionunit="CENTIMETER",
            description="Simulated by Trephine",
            metadata=None,
        )
    tissue = max(smoothed(polygons_of(section.tissue)), key=lambda part: part.area)
    roi = Feature(shapely.Polygon(tissue.exterior).simplify(1.5), classification=classes.TISSUE)
    write_features(path.with_suffix(".geojson"), [roi])
    if truth:
        labelled = path.parent / "labelled" / path.name
        with replacing(labelled) as scratch:
            shutil.copyfile(path, scratch)
        everything = Feature(shapely.box(0, 0, *section.tissue.shape[::-1]), classification=classes.TRAINING)
        objects = (feature for batch in objects_of(section.labels) for feature in batch.features())
        write_features(labelled.with_suffix(".geojson"), itertools.chain([roi, everything], objects))
