"""The morphometry of each megakaryocyte."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import shapely
from numpy.typing import NDArray
from shapely import Geometry

from trephine.measurements.tally import Objects
from trephine.objects import classes
from trephine.objects.batch import Batch, Geometries
from trephine.objects.feature import Feature
from trephine.objects.raster import mask_of
from trephine.regions.scene import Scene
from trephine.settings import Settings
from trephine_models.morphometry import shapes
from trephine_models.morphometry.clusters import clusters
from trephine_models.morphometry.summary import Values
from trephine_models.neighbours import nearest
from trephine_models.stains import haematoxylin

NAMES = {
    "area_um2": "Area µm^2",
    "radius_um": "Equal-area radius µm",
    "nucleus_area_um2": "Nucleus area µm^2",
    "nucleus_perimeter_um": "Nucleus perimeter µm",
    "nucleus_circularity": "Nucleus circularity",
    "nucleus_eccentricity": "Nucleus eccentricity",
    "nucleus_max_caliper_um": "Nucleus max caliper µm",
    "nucleus_min_caliper_um": "Nucleus min caliper µm",
    "nucleus_to_cell_ratio": "Nucleus/cell area ratio",
    "nucleus_lobes": "Nucleus lobes",
    "nucleus_solidity": "Nucleus solidity",
    "chromasia_od": "Nucleus haematoxylin OD",
    "distance_to_bone_um": "Distance to bone µm",
    "distance_to_mk_um": "Distance to nearest MK µm",
    "dense_cluster_size": "Dense cluster size",
    "loose_cluster_size": "Loose cluster size",
    "dwarf": "Dwarf",
    "giant": "Giant",
    "paratrabecular": "Paratrabecular",
    "review_rank": "Review rank",
}
"""As QuPath's measurement table shows them, behind the prefix."""

SMALL_NUCLEUS_RADIUS_UM = 3.0
NECK_DEPTHS_UM = (0.0, 0.75, 1.5, 2.25, 3.0, 4.0, 5.0)
MIN_LOBE_CORE_UM2 = 1.0
CHROMASIA_PIXEL_UM, READING_THREADS = 0.5, 3


def measure_megakaryocytes(
    objects: Objects, scene: Scene, settings: Settings, *, bone_sought: bool
) -> dict[str, Values]:
    """A value of each measurement for each cell. One that the image's edge cuts is not sized."""
    batch = objects.large[classes.MEGAKARYOCYTE]
    sized = scene.is_whole(batch.outlines)
    nuclei = batch.nuclei.copy()
    nuclei[~sized] = None
    in_um = scene.in_um(nuclei)  # Copies, so that no shape is in use on two threads.
    with ThreadPoolExecutor(READING_THREADS) as pool:
        chromasia = pool.map(partial(_chromasia, scene), nuclei)
        measured = _from_outlines(objects, sized, in_um, scene, settings, bone_sought=bone_sought)
        return measured | {"chromasia_od": np.fromiter(chromasia, float)}


def _from_outlines(
    objects: Objects,
    sized: NDArray[np.bool_],
    nuclei: Geometries,
    scene: Scene,
    settings: Settings,
    *,
    bone_sought: bool,
) -> dict[str, Values]:
    batch = objects.large[classes.MEGAKARYOCYTE]
    cells = scene.in_um(batch.outlines)
    area = np.where(sized, shapely.area(cells), np.nan)
    diameter, nuclear_area = 2 * np.sqrt(area / np.pi), shapely.area(nuclei)

    hulls = shapely.convex_hull(nuclei)
    widths = [(np.nan,) * 2 if hull is None else shapes.calipers(shapely.get_coordinates(hull)) for hull in hulls]
    to_bone = _nearest(cells, scene.in_um(objects.large[classes.BONE].outlines))
    unsure_first = np.argsort(np.argsort(batch.confidence, kind="stable")) + 1.0
    return {
        "area_um2": area,
        "radius_um": diameter / 2,
        "nucleus_area_um2": nuclear_area,
        "nucleus_perimeter_um": shapely.length(nuclei),
        "nucleus_circularity": shapes.circularity(nuclear_area, shapely.length(nuclei)),
        "nucleus_eccentricity": np.array([np.nan if one is None else _eccentricity(one) for one in nuclei], float),
        "nucleus_max_caliper_um": np.reshape(widths, (-1, 2))[:, 0],
        "nucleus_min_caliper_um": np.reshape(widths, (-1, 2))[:, 1],
        "nucleus_to_cell_ratio": nuclear_area / area,
        "nucleus_lobes": _lobes(nuclei),
        "nucleus_solidity": nuclear_area / shapely.area(hulls),
        "distance_to_bone_um": to_bone,
        "distance_to_mk_um": _nearest(cells, cells),
        "dwarf": np.where(sized, diameter < settings.dwarf_below_diameter_um, np.nan),
        "giant": np.where(sized, diameter > settings.giant_above_diameter_um, np.nan),
        "paratrabecular": np.where(bone_sought, to_bone <= settings.paratrabecular_gap_um, np.nan),
        "review_rank": np.where(np.isnan(batch.confidence), np.nan, unsure_first),
        **_clusters(cells, objects.cell_anchors * np.array(scene.pixel_size_um, np.float32), settings),
    }


def measured_features(batch: Batch, measurements: Mapping[str, Values]) -> Iterator[Feature]:
    names = [classes.MEASUREMENT_PREFIX + name for name in NAMES.values()]
    rows = np.round([measurements[key] for key in NAMES], 4).T.tolist()
    for feature, row in zip(batch.features(), rows, strict=True):
        yield replace(feature, measurements=feature.measurements | dict(zip(names, row, strict=True)))


def _eccentricity(nucleus: Geometry) -> float:
    rings = shapely.get_rings(shapely.get_parts(shapely.orient_polygons(nucleus)))
    return shapes.eccentricity([shapely.get_coordinates(ring) for ring in rings])


def _lobes(nuclei: Geometries) -> Values:
    """The most parts that a nucleus falls into as it is worn down from outside."""
    most = np.ones(len(nuclei))
    for depth in NECK_DEPTHS_UM:
        parts, owner = shapely.get_parts(shapely.buffer(nuclei, -depth, quad_segs=3), return_index=True)
        most = np.maximum(most, np.bincount(owner[shapely.area(parts) >= MIN_LOBE_CORE_UM2], minlength=len(nuclei)))
    return np.where(shapely.is_missing(nuclei), np.nan, most)


def _chromasia(scene: Scene, nucleus: Geometry | None) -> float:
    if nucleus is None:
        return np.nan
    # On the grid of the pyramid's pixels, most slides need no interpolation.
    step = CHROMASIA_PIXEL_UM / np.array(scene.pixel_size_um)
    corner = np.floor(nucleus.bounds[:2] / step) * step
    pixels, to_picture = scene.picture((*corner, *nucleus.bounds[2:]), CHROMASIA_PIXEL_UM)
    own = pixels[mask_of(to_picture(nucleus), pixels.shape[:2])]
    return float(haematoxylin(scene.overview.balanced(own[None])).mean()) if len(own) else np.nan


def _nearest(cells: Geometries, others: Geometries) -> Values:
    """The gap from each cell to the nearest of the others that is not itself."""
    gaps = np.full(len(cells), np.nan)
    if len(others) > (cells is others):
        tree = shapely.STRtree(others)
        pairs, distances = tree.query_nearest(cells, return_distance=True, exclusive=cells is others, all_matches=False)
        gaps[pairs[0]] = distances
    return gaps


def _clusters(cells: Geometries, small_nuclei: NDArray[np.float32], settings: Settings) -> dict[str, Values]:
    def within(gap_um: float) -> NDArray[np.intp]:
        pairs = shapely.STRtree(cells).query(cells, "dwithin", gap_um)
        return np.asarray(pairs[:, pairs[0] < pairs[1]])

    close = within(settings.dense_cluster_gap_um)
    if close.size and len(small_nuclei):
        gaps = shapely.shortest_line(cells[close[0]], cells[close[1]])
        middles = shapely.get_coordinates(gaps).reshape(-1, 2, 2).mean(axis=1)
        to_nucleus = np.hypot(*(small_nuclei[nearest(small_nuclei, middles, 1)[:, 0]] - middles).T)
        close = close[:, to_nucleus > np.maximum(shapely.length(gaps) / 2, SMALL_NUCLEUS_RADIUS_UM)]
    dense, dense_size = clusters(len(cells), close)
    near = within(settings.loose_cluster_gap_um)
    loose, loose_size = clusters(len(cells), near[:, (dense[near] == 0).all(axis=0)])
    found = {"dense_cluster": dense, "dense_cluster_size": dense_size}
    found |= {"loose_cluster": loose, "loose_cluster_size": loose_size}
    return {name: values.astype(float) for name, values in found.items()}
