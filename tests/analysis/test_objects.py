import json

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from shapely.geometry import shape

from marrow import area, found, section, write_slide
from trephine.api import Settings, analyze, measure
from trephine.detection.pieces import cut_pieces, join_pieces
from trephine.detection.shaping import shape_objects
from trephine.detection.tiles import plan_tiles
from trephine.objects.raster import polygons_of, rounded, smoothed
from trephine_models.cmlcgan.presets import PRESETS
from trephine_models.instances.cells import find_cells
from trephine_models.instances.regions import separated
from trephine_models.neighbours import chains, nearest
from trephine_models.simulator.megakaryocytes import Megakaryocytes

SLIM = PRESETS["slim"]
COUNTS = ["n_cells", "n_megakaryocytes", "n_adipocytes"]
BIG = {"side": 1600, "seed": 3, "megakaryocytes": Megakaryocytes(110, 15, 3, 0.6)}


@pytest.fixture(scope="module")
def analysed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("big")
    slide = write_slide(folder / "a.tif", section(**BIG).pixels, [area((0, 0, 1600, 1600))])
    return slide, analyze(slide, folder / "out", settings=Settings(tile_um=1024))


def test_simulated_objects_are_found_singly(analysed):
    truth, row = section(**BIG).labels, analysed[1].table.iloc[0]
    assert row.n_cells - row.n_megakaryocytes == pytest.approx(len(truth.centres), rel=0.03)
    assert row.n_megakaryocytes == pytest.approx(truth.megakaryocytes.max(), rel=0.1)
    assert row.n_adipocytes == pytest.approx(truth.adipocytes.max(), rel=0.15)
    assert row.fat_share == pytest.approx((truth.adipocytes > 0).mean(), abs=0.03)
    assert row.bone_share == pytest.approx(truth.bone.mean(), abs=0.02)


def test_counts_and_areas_do_not_depend_on_the_tile_size(analysed, tmp_path):
    whole = analysed[1].table.iloc[0]
    tiled = analyze(analysed[0], tmp_path, settings=Settings(tile_um=224)).table.iloc[0]
    columns = [*COUNTS, "cellularity", "bone_share", "mk_area_mean_um2", "mk_nucleus_area_mean_um2"]
    assert list(tiled[columns]) == pytest.approx(list(whole[columns]), rel=0.005)
    assert tiled.settings_hash == whole.settings_hash


def test_every_polygon_is_valid_for_qupath_and_cells_hold_their_nuclei(analysed):
    features = json.loads((analysed[1].folder / "a/detections.geojson").read_bytes())["features"]
    for one in features:
        assert len(one["properties"]["classification"]["color"]) == 3
        outline = shape(one["geometry"])
        shapes = [outline]
        if one["properties"]["classification"]["name"] in ("Megakaryocyte", "Myeloid cell"):
            assert one["properties"]["objectType"] == "cell"
            shapes.append(shape(one["nucleusGeometry"]))
            assert shapes[1].difference(outline).area < 0.01 * shapes[1].area
        for polygon in shapes:
            points = shapely.get_coordinates(polygon)
            assert polygon.is_valid
            assert polygon.geom_type in ("Polygon", "MultiPolygon")
            assert np.array_equal(points, points.round(2))
    outlines = [shape(one["geometry"]) for one in features]
    assert shapely.union_all(outlines).area > 0.99 * shapely.area(outlines).sum()


def test_measuring_untouched_objects_gives_the_same_row(analysed):
    slide, outcome = analysed
    before, after = outcome.table.iloc[0], measure(slide, outcome.folder).table.iloc[0]
    assert list(after["roi_area_mm2":].astype(float)) == pytest.approx(list(before["roi_area_mm2":]), nan_ok=True)
    assert (after.model_hash, after.settings_hash) == (before.model_hash, before.settings_hash)


def test_pixels_that_are_not_square_give_the_same_marrow(tmp_path):
    write_slide(tmp_path / "square.tif")
    write_slide(tmp_path / "tall.tif", cv2.resize(section().pixels, (1024, 512), interpolation=2), mpp=(0.25, 0.5))
    square, tall = (row for _, row in analyze(tmp_path, tmp_path / "out").table.iterrows())
    columns = ["roi_area_mm2", "n_cells", "cellularity", "mk_radius_mean_um"]
    assert list(tall[columns]) == pytest.approx(list(square[columns]), rel=0.02)
    assert max(cell.geometry.bounds[2] for cell in found(tmp_path / "out/tall", "Myeloid cell")) > 900


sizes = st.tuples(st.integers(20, 400), st.integers(20, 400))


@given(sizes, st.sampled_from([64, 96, 160, 768]), st.tuples(*[st.floats(0, 1)] * 3))
def test_cores_cover_the_roi_once_whatever_the_tile_size(size, tile_um, place):
    roi = shapely.Point(place[0] * size[0], place[1] * size[1]).buffer(1 + 200 * place[2]) & shapely.box(0, 0, *size)
    tiles = plan_tiles(roi, size, SLIM, tile_um)
    cores = [shapely.box(*tile.core) for tile in tiles]
    assert shapely.union_all(cores).covers(roi.buffer(24) & shapely.box(0, 0, *size))
    assert shapely.area(cores).sum() == shapely.union_all(cores).area
    for tile in tiles:
        assert (tile.seen[0] - tile.mirrored[0]) * 2 % SLIM.stride_px == 0
        assert tile.core[0] - tile.seen[0] + tile.mirrored[0] == 64


def test_a_diagonal_core_is_tiled_with_little_glass():
    core = shapely.LineString([(500, 500), (9500, 9500)]).buffer(500)
    cores = [shapely.box(*tile.core) for tile in plan_tiles(core, (10_000, 10_000), SLIM, 1280)]
    assert shapely.union_all(cores).covers(core)
    assert shapely.union_all(cores).area == shapely.area(cores).sum() < 1.5 * core.area


@given(st.integers(0, 60), st.integers(0, 999))
def test_neighbours_and_chains_are_scipys(count, seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 1e4, (count, 2)).astype(np.float32)
    distances = cdist(points, points)
    assert nearest(points, points, 8).tolist() == np.argsort(distances)[:, :8].tolist()
    ours, (_, theirs) = chains(count, np.argwhere(distances < 1300).T), connected_components(distances < 1300)
    assert np.array_equal(ours == ours[:, None], theirs == theirs[:, None])


@given(sizes, st.sampled_from([64, 96, 160]), st.integers(0, 999))
def test_pieces_join_into_the_objects_that_one_tile_would_see(size, tile_um, seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=size[::-1]), 9)
    mask = ndimage.binary_opening(noise > 0.01, np.ones((5, 5)))
    pieces = [
        cut_pieces(mask[tile.seen[1] : tile.seen[3], tile.seen[0] : tile.seen[2]], tile, size)
        for tile in plan_tiles(shapely.box(0, 0, *size), size, SLIM, tile_um)
    ]
    joined = np.concatenate([*(one.whole for one in pieces), join_pieces([one.at_seam for one in pieces])])
    expected = polygons_of(mask)
    assert shapely.union_all(joined).symmetric_difference(shapely.union_all(expected)).area < 1e-6
    assert (shapely.area(joined) > 50).sum() == (shapely.area(expected) > 50).sum()


@given(st.integers(0, 9999), st.floats(0.3, 0.9))
def test_a_ragged_mask_is_traced_with_every_inner_pixel_and_no_other(seed, share):
    mask = np.random.default_rng(seed).random((24, 24)) < share
    polygons, (y, x) = polygons_of(mask), np.mgrid[:24, :24] + 0.5
    traced = shapely.union_all(polygons)
    assert shapely.is_valid(polygons).all()
    assert not shapely.intersects_xy(traced, x, y)[~mask].any()
    full_squares = mask[:-1, :-1] & mask[1:, :-1] & mask[:-1, 1:] & mask[1:, 1:]
    assert shapely.contains_xy(traced, x[1:, 1:] - 0.5, y[1:, 1:] - 0.5)[full_squares].all()


@pytest.mark.parametrize("radius", [5, 12, 40])
@pytest.mark.parametrize("smooth", [smoothed, rounded])
def test_outlines_keep_the_area_of_their_pixels(radius, smooth):
    mask = np.hypot(*(np.mgrid[:100, :100] - 49.7)) < radius
    (outline,) = smooth(polygons_of(mask))
    assert outline.area == pytest.approx(mask.sum(), rel=0.3 / radius)
    assert outline.centroid.coords[0] == pytest.approx((50.2, 50.2), abs=0.3)


@pytest.mark.parametrize(("kind", "radius"), [("Megakaryocyte", 14), ("Adipocyte", 30)])
def test_two_cells_joined_at_a_neck_are_split(kind, radius):
    y, x = np.mgrid[:160, :160]
    mask = (np.hypot(x - 40, y - 80) < radius) | (np.hypot(x - 40 - 1.85 * radius, y - 80) < radius)
    parts = shape_objects(kind, polygons_of(mask), 1.0, Settings())
    assert list(shapely.area(parts)) == pytest.approx([np.pi * radius**2] * 2, rel=0.1)


def test_a_fading_megakaryocyte_keeps_its_whole_nucleus_and_takes_no_other():
    y, x = np.mgrid[:60, :60]
    own, other = np.hypot(x - 36, y - 30) < 3.5, np.hypot(x - 30, y - 43) < 3.5
    fading = (np.hypot(x - 30, y - 30) < 10) * np.where(x < 36, 200, 100)
    maps = {"megakaryocyte": fading.astype(np.uint8), "nucleus": (own | other) * np.uint8(255)}
    mask = separated(maps, "megakaryocyte", np.ones((60, 60), bool), 1.0)
    assert np.array_equal(mask, (fading == 200) | own)


def test_a_cell_grows_from_its_nucleus_and_stops_at_what_is_taken():
    y, x = np.mgrid[:60, :60] + 0.5
    away = np.hypot(x - 30.3, y - 30)
    maps = {"centre": np.exp(-(away**2) / 4), "nucleus": np.clip(4.5 - away, 0, 1), "cell": np.ones_like(away)}
    maps = {name: (255 * values).astype(np.uint8) for name, values in maps.items()}
    cells = find_cells(maps, x > 36, (0, 0, 60, 60), 1.0, threshold=0.3, expansion_um=5)
    assert cells.nuclei.mean(axis=1).tolist() == [pytest.approx([30.3, 30], abs=0.1)]
    assert shapely.Polygon(cells.nuclei[0]).area == pytest.approx(np.pi * 16, rel=0.06)
    assert shapely.Polygon(cells.outlines[0]).bounds == pytest.approx((21.3, 21, 36, 39), abs=0.35)
