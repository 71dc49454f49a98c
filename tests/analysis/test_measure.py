"""Shapes with known answers, through `measure`. Pixels are 1 µm across unless a test says otherwise."""

import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from scipy import stats
from shapely import affinity

from marrow import area, disc, found, record, write_slide
from support import shared, trephine
from trephine.api import analyze, measure
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features, write_features
from trephine.tables import read_table
from trephine_models.morphometry.columns import CML_FEATURES, MPN_FEATURES
from trephine_models.stains import STAINS, from_density

PINK = np.tile(from_density(np.float32([[0.2, 0.3, 0] @ STAINS])), (1000, 1000, 1))
WHOLE = area((0, 0, 1000, 1000))


def mk(x, y, radius=15, nucleus=None):
    return Feature(disc(x, y, radius), "cell", "Megakaryocyte", nucleus or disc(x, y, radius / 2))


def cell(x, y, side=10):
    outline = shapely.box(x - side / 2, y - side / 2, x + side / 2, y + side / 2)
    return Feature(outline, "cell", "Myeloid cell", shapely.box(x - 2, y - 2, x + 2, y + 2))


def solid(box, kind):
    return Feature(shapely.box(*box), "detection", kind)


def measured(tmp_path, objects, rois=(WHOLE,), mpp=1.0, pixels=PINK):
    outcome = measure(write_slide(tmp_path / "a.tif", pixels, [*rois, *objects], mpp), tmp_path / "out")
    assert outcome.failed == {}
    each = [one.measurements for one in found(tmp_path / "out/a", "Megakaryocyte")]
    return outcome.table.iloc[0], [{key.removeprefix("Trephine: "): v for key, v in m.items()} for m in each]


def test_both_forms_of_cellularity_use_outlines_clipped_to_the_roi(tmp_path):
    cells = [cell(x + 10, y + 10, 20) for x in range(0, 100, 20) for y in range(0, 200, 20)]
    others = [solid((100, 0, 150, 200), "Adipocyte"), solid((180, 0, 400, 200), "Bone"), cell(160, 202, 20)]
    row, _ = measured(tmp_path, cells + others, [area((0, 0, 200, 200))])
    cell_area = 100 * 200 + 20 * 8
    assert row.cellularity == pytest.approx(cell_area / (cell_area + 10_000))
    assert row.cellularity_of_marrow_space == pytest.approx(cell_area / 36_000)
    assert (row.fat_share, row.bone_share) == pytest.approx((0.25, 0.1))
    assert row.unassigned_share == pytest.approx(1 - 0.35 - cell_area / 40_000)
    assert (row.n_cells, row.n_adipocytes, row.myeloid_cells_per_mm2) == (50, 1, 1250)
    assert np.isnan(row.mk_radius_mean_um)


def test_aplasia_is_near_zero_and_fibrosis_is_empty(tmp_path):
    few = [cell(20 * n, 950, 20) for n in range(1, 50)] + [cell(20 * n, 980, 20) for n in range(1, 50)]
    aplastic, _ = measured(tmp_path / "fat", [*few, solid((0, 0, 1000, 900), "Adipocyte")])
    assert aplastic.cellularity == pytest.approx(39_200 / 939_200)
    fibrotic, _ = measured(tmp_path / "fibres", few)
    assert np.isnan(fibrotic.cellularity)
    assert fibrotic.cellularity_of_marrow_space == pytest.approx(0.0392)
    assert "100% of cells and fat, but 4% of the marrow space" in fibrotic.warnings
    assert np.isnan(fibrotic.bone_share)


def test_morphometry_of_one_megakaryocyte(tmp_path):
    ellipse = affinity.rotate(affinity.scale(disc(200, 200, 1), 20, 12), 30)
    lobes = shapely.union_all([disc(580, 200, 11), disc(600, 200, 11), disc(620, 200, 11)])
    objects = [mk(200, 200, 30, ellipse), mk(600, 200, 50, lobes), solid((0, 0, 140, 400), "Bone")]
    _, (first, second) = measured(tmp_path, objects, mpp=0.5)
    expected = {
        "Area µm^2": np.pi * 15**2,
        "Equal-area radius µm": 15,
        "Nucleus area µm^2": np.pi * 60,
        "Nucleus perimeter µm": 51.054,
        "Nucleus circularity": 0.9088,
        "Nucleus eccentricity": 0.8,
        "Nucleus max caliper µm": 20,
        "Nucleus min caliper µm": 12,
        "Nucleus/cell area ratio": 60 / 225,
        "Nucleus lobes": 1,
        "Nucleus solidity": 1,
        "Distance to bone µm": 15,
        "Distance to nearest MK µm": 160,
        "Paratrabecular": 1,
        "Giant": 0,
    }
    assert {name: first[name] for name in expected} == pytest.approx(expected, rel=2e-3)
    assert first["Nucleus haematoxylin OD"] == pytest.approx(0.2, abs=0.01)
    assert [second[name] for name in ("Nucleus lobes", "Giant", "Paratrabecular")] == [3, 1, 0]


def test_nuclear_measures_agree_with_qupath(tmp_path):
    cells = [one for one in read_features(shared("data/qupath-files/watershed-cells-0.7.geojson")) if one.nucleus]
    corner = shapely.total_bounds([one.geometry for one in cells])[:2] - 50
    moved = [
        Feature(
            affinity.translate(one.geometry, *-corner),
            "cell",
            "Megakaryocyte",
            affinity.translate(one.nucleus, *-corner),
        )
        for one in cells
    ]
    _, ours = measured(tmp_path, moved, mpp=0.25)
    names = {"Area": "area µm^2", "Perimeter": "perimeter µm", "Circularity": "circularity"}
    names |= {"Max caliper": "max caliper µm", "Min caliper": "min caliper µm", "Eccentricity": "eccentricity"}
    assert len(ours) == len(cells) > 20
    for theirs, name in names.items():
        ratios = [
            m[f"Nucleus {name}"] / one.measurements[f"Nucleus: {theirs}"] for m, one in zip(ours, cells, strict=True)
        ]
        # QuPath measures before it simplifies the outline that it exports.
        assert np.median(np.abs(np.log(ratios))) < 0.045, name


def test_the_features_of_both_papers(tmp_path):
    radii = np.array([7, 11, 12, 16, 24.0])
    objects = [mk(x, 150, radius) for x, radius in zip((60, 150, 250, 400, 800), radii, strict=True)]
    objects += [cell(x, 250) for x in range(15, 900, 30)] + [mk(5, 40, 20), solid((0, 280, 900, 300), "Adipocyte")]
    row, each = measured(tmp_path, objects, [area((0, 0, 900, 300))])
    assert (len(CML_FEATURES), len(MPN_FEATURES)) == (7, 21)
    assert "Area µm^2" not in each[-1]
    assert (row.n_megakaryocytes, row.mk_per_mm2, row.mk_dwarf_share) == pytest.approx((6, 6 / 0.27, 0.2))
    sizes = row.mk_radius_min_um, row.mk_radius_max_um, row.mk_radius_mean_um, row.mk_radius_sd_um
    assert sizes == pytest.approx((7, 24, 14, radii.std(ddof=1)), rel=1e-3)
    areas = np.pi * radii**2 / 4
    five = [row[name] for name in MPN_FEATURES[:5]]
    assert five == pytest.approx(
        [areas.mean(), areas.std(ddof=1), stats.skew(areas), stats.kurtosis(areas), np.log2(5)], rel=2e-3
    )
    thirds = np.array([areas[:3].sum() + np.pi * 100, areas[3], areas[4]])
    assert row.cell_density_mean == pytest.approx(np.mean(thirds / (thirds + 160)), rel=1e-3)


def test_cell_density_is_over_the_rois_when_there_are_three(tmp_path):
    rois = [area((0, 0, 100, 100)), area((100, 0, 200, 100)), area((200, 0, 900, 100))]
    row, _ = measured(
        tmp_path, [mk(50, 50, 8, shapely.box(48, 48, 52, 52)), cell(20, 20), cell(150, 50), cell(250, 50)], rois
    )
    assert (row.cell_density_mean, row.cell_density_sd) == pytest.approx((0.5 / 3, np.std([0.5, 0, 0], ddof=1)))


def test_clusters(tmp_path):
    dense = [mk(100 + 32 * n, 100) for n in range(4)]
    parted = [mk(100 + 37 * n, 300) for n in range(3)] + [cell(118.5, 300, 6), cell(155.5, 300, 6)]
    row, each = measured(tmp_path, [*dense, *parted, mk(600, 600), mk(631, 600), mk(900, 900)])
    assert [one["Dense cluster size"] for one in each] == [4] * 4 + [0] * 6
    assert [one["Loose cluster size"] for one in each] == [0] * 4 + [3] * 3 + [0] * 3
    assert (row.mk_dense_clusters_per_mm2, row.mk_dense_cluster_size_max, row.mk_loose_cluster_share) == (1, 4, 0.3)


def test_cellularity_along_the_core(tmp_path):
    shares = (0.2, 0.5, 0.8)
    objects = [
        one
        for part, share in enumerate(shares)
        for one in (
            Feature(shapely.box(1000 * part, 0, 1000 * part + 1000, 200 * share), "cell", "Myeloid cell"),
            solid((1000 * part, 200 * share, 1000 * part + 1000, 200), "Adipocyte"),
        )
    ]
    row, _ = measured(tmp_path, objects, [area((0, 0, 3000, 200))], pixels=np.tile(PINK[:200], (1, 3, 1)))
    along = row.cellularity_min_along_core, row.cellularity_max_along_core, row.cellularity_sd_along_core
    assert along == pytest.approx((0.2, 0.8, 0.3))


def test_drawn_megakaryocytes_count_once_and_hide_the_cells_inside(tmp_path):
    detected = [mk(100, 100), mk(300, 100), cell(500, 100), cell(505, 110), cell(700, 100)]
    drawn = [area(disc(102, 100, 18), "megakaryocyte"), area(disc(500, 100, 20), "Megakaryocyte: dwarf")]
    drawn += [
        area(disc(501, 100, 19), "Megakaryocyte"),
        area(shapely.MultiPoint([(300, 100), (900, 900)]), "Megakaryocyte"),
    ]
    row, each = measured(tmp_path, detected + drawn)
    assert (row.n_megakaryocytes, row.n_cells) == (4, 5)
    assert sorted(one.get("Equal-area radius µm", 0) for one in each) == pytest.approx([0, 15, 18, 20], abs=0.01)
    assert sum("Nucleus area µm^2" in one for one in each) == 2


def test_edits_in_the_results_folder_are_measured_and_never_silently_replaced(tmp_path):
    slide, out = write_slide(tmp_path / "a.tif", annotations=[area((0, 0, 400, 512))]), tmp_path / "out"
    before, file = analyze(slide, out).table.iloc[0], out / "a/detections.geojson"
    objects = list(read_features(file))
    first, second = [index for index, one in enumerate(objects) if one.classification == "Megakaryocyte"][:2]
    objects[first] = replace(objects[first], classification="Myeloid cell")
    write_features(file, objects[:second] + objects[second + 1 :])
    edited = file.read_bytes()

    trephine("measure", slide, "--out", out)
    after = read_table(out / "slides.csv").iloc[0]
    assert (after.n_megakaryocytes, after.n_cells) == (before.n_megakaryocytes - 2, before.n_cells - 1)
    assert (before.reviewed, after.reviewed, record(out / "a")["objects_source"]) == (False, True, "results folder")

    refused = analyze(slide, out)
    assert "--overwrite" in refused.failed["a"]
    assert (refused.table.n_cells[0], file.read_bytes()) == (after.n_cells, edited)
    assert analyze(slide, out, overwrite=True).table.n_cells[0] == before.n_cells
    assert [backup.read_bytes() for backup in out.glob("a/replaced-*.geojson")] == [edited]
    assert len(json.loads(file.read_bytes())["features"]) == len(objects)

    write_features(tmp_path / "a.geojson", [area((0, 0, 512, 512))])
    assert "outside those that were analysed" in measure(slide, out).failed["a"]
    assert "Analyse it first" in measure(slide, tmp_path / "empty").failed["a"]
