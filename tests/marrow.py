"""Slides and objects for the tests of the analysis."""

import json
from functools import cache

import numpy as np
import shapely
import tifffile

from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features, write_features
from trephine_models.simulator.marrow import Marrow, simulate_section
from trephine_models.simulator.megakaryocytes import Megakaryocytes
from trephine_models.stains import STAINS, from_density, optical_density


@cache
def section(side=512, seed=0, **marrow):
    """Simulated, at 0.5 µm per pixel."""
    return simulate_section(Marrow(**{"megakaryocytes": Megakaryocytes(120, 14), **marrow}), (side, side), 0.5, seed)


def restained(pixels, strengths):
    """With haematoxylin, eosin and the rest multiplied by `strengths`."""
    return from_density(optical_density(pixels) @ np.linalg.inv(STAINS) @ np.diag(strengths) @ STAINS)


def write_slide(path, pixels=None, annotations=None, mpp=0.5, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if mpp:
        options |= {"resolution": 1e4 / np.broadcast_to(mpp, 2), "resolutionunit": "CENTIMETER"}
        options["resolution"] = tuple(options["resolution"].tolist())
    tifffile.imwrite(path, section().pixels if pixels is None else pixels, tile=(256, 256), metadata=None, **options)
    if annotations is not None:
        write_features(path.with_suffix(".geojson"), annotations)
    return path


def area(geometry, classification="Tissue Boundaries", **members):
    return Feature(
        shapely.box(*geometry) if isinstance(geometry, tuple) else geometry, "annotation", classification, **members
    )


def disc(x, y, radius):
    return shapely.Point(x, y).buffer(radius, quad_segs=64)


def found(folder, kind):
    return [one for one in read_features(folder / "detections.geojson") if one.classification == kind]


def record(folder):
    return json.loads((folder / "run.json").read_bytes())


def snapshot(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
