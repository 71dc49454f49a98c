import cv2
import numpy as np
import pytest
import shapely

from leukocytes.smears import CELL_RADIUS, NUCLEUS_RADIUS, drawn_smear, save
from support import shared
from trephine.leukocytes.api import classify_leukocytes
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features, write_features
from trephine.objects.raster import mask_of
from trephine.tables import read_table
from trephine_models.leukocytes.features import FEATURES, measure
from trephine_models.leukocytes.finding import centred_cell
from trephine_models.leukocytes.red_cells import red_cell_width

FOUR = [(150, 150), (450, 150), (150, 450), (450, 450)]


def centres(count):
    return sorted(count.cells[["x_px", "y_px"]].to_numpy().tolist(), key=lambda xy: round(xy[0] / 20) + xy[1] / 1e5)


@pytest.mark.parametrize("red_cell", [25, 60, 150])
def test_outlines_are_the_drawn_ones_at_any_magnification(tmp_path, red_cell):
    centre = (4 * red_cell, 5 * red_cell)
    pixels = drawn_smear((11 * red_cell, 9 * red_cell), [centre], red_cell, platelets=[(8 * red_cell, 2 * red_cell)])
    assert red_cell_width(pixels) == pytest.approx(red_cell, rel=0.12)
    classify_leukocytes(save(tmp_path / "field.png", pixels), tmp_path / "out")
    (cell,) = read_features(tmp_path / "out/field/detections.geojson")
    assert cell.object_type == "cell"
    for found, radius in (cell.geometry, CELL_RADIUS), (cell.nucleus, NUCLEUS_RADIUS):
        drawn = shapely.Point(centre).buffer(radius * red_cell)
        assert found.intersection(drawn).area / found.union(drawn).area > 0.85


def test_the_papers_features_of_a_disc():
    values = dict(zip(FEATURES, measure(centred_cell(drawn_smear((360, 360), [(180, 180)], 66), 66)), strict=True))
    assert values["compactness"] == pytest.approx(1, abs=0.1)
    assert np.exp(values["dispersion"]) == pytest.approx(1, abs=0.1)
    assert (np.exp(values["first_hu_moment"]) + 0.98) / (2 * np.pi) == pytest.approx(1 / (2 * np.pi), rel=0.01)
    assert values["nucleus_share"] == pytest.approx((NUCLEUS_RADIUS / CELL_RADIUS) ** 2, abs=0.04)
    assert np.exp(values["cell_size"]) == pytest.approx(2 * CELL_RADIUS, rel=0.06)
    assert values["cytoplasm_blue"] > values["cytoplasm_red"] > values["cytoplasm_green"]


def test_touching_cells_are_two(tmp_path):
    drawn = [(200, 200), (270, 200)]
    count = classify_leukocytes(save(tmp_path / "pair.png", drawn_smear((500, 400), drawn)), tmp_path / "out")
    np.testing.assert_allclose(centres(count), drawn, atol=6)


def test_cells_on_tile_seams_count_once(tmp_path):
    drawn = [(300, 2048), (700, 2040), (1100, 2060), (2030, 300), (2048, 2048), (2066, 900), (2250, 2250)]
    slide = save(tmp_path / "smear.tif", drawn_smear((2400, 2400), drawn), (0.175, 0.175))
    count = classify_leukocytes(slide, tmp_path / "out")
    np.testing.assert_allclose(centres(count), drawn, atol=4)
    assert count.images.loc[0, ["scale_source", "warnings"]].tolist() == ["pixel size", ""]


def test_pixels_that_are_not_square(tmp_path):
    slide = save(tmp_path / "smear.tif", drawn_smear((600, 600), FOUR).repeat(2, axis=1), (0.0875, 0.175))
    count = classify_leukocytes(slide, tmp_path / "out")
    np.testing.assert_allclose(centres(count), sorted((2 * x, y) for x, y in FOUR), atol=6)


@pytest.mark.parametrize(
    ("annotations", "roi_class", "expected"),
    [
        ({"tissue boundaries": (0, 0, 300, 600), None: (300, 0, 600, 300)}, None, [(150, 150), (150, 450)]),
        ({None: (300, 0, 600, 300)}, None, [(450, 150)]),
        ({"Monolayer": (0, 300, 600, 600), "Artifact": (400, 400, 500, 500)}, "monolayer", [(150, 450)]),
        ({"Artifact": (0, 0, 600, 300), "Neutrophil": (100, 400, 200, 500)}, None, [(150, 450), (450, 450)]),
    ],
)
def test_only_the_rois_are_counted(tmp_path, annotations, roi_class, expected):
    slide = save(tmp_path / "smear.png", drawn_smear((600, 600), FOUR))
    drawn = [Feature(shapely.box(*box), classification=name) for name, box in annotations.items()]
    write_features(tmp_path / "smear.geojson", drawn)
    np.testing.assert_allclose(
        centres(classify_leukocytes(slide, tmp_path / "out", roi_class=roi_class)), expected, atol=4
    )


def test_areas_of_an_unknown_class_are_not_guessed_at(tmp_path):
    slide = save(tmp_path / "smear.png", drawn_smear((600, 600), FOUR))
    write_features(tmp_path / "smear.geojson", [Feature(shapely.box(0, 0, 300, 300), classification="Monolayer")])
    why = classify_leukocytes(slide, tmp_path / "out").failed["smear"]
    assert "Monolayer" in why
    assert "--roi-class" in why


def test_a_pixel_size_is_checked(tmp_path):
    slide = save(tmp_path / "smear.png", drawn_smear((600, 600), FOUR))
    assert "red cells would be" in classify_leukocytes(slide, tmp_path / "a", mpp=0.5).images.loc[0, "warnings"]
    assert "cannot be typed at 2 µm" in classify_leukocytes(slide, tmp_path / "b", mpp=2).failed["smear"]


def test_another_laboratorys_fields(tmp_path):
    bccd = shared("data/leukocytes/bccd")
    truth = read_table(bccd / "single_wbc.csv")[::6].to_dict("records")
    count = classify_leukocytes([bccd / "images" / row["file"] for row in truth], tmp_path)
    found, dice, labels = 0, [], dict(zip(count.cells["image"], count.cells["label"], strict=True))
    for row in truth:
        cells = list(read_features(tmp_path / row["file"].removesuffix(".jpg") / "detections.geojson"))
        box = shapely.box(row["xmin"], row["ymin"], row["xmax"], row["ymax"])
        found += any(
            box.intersection(c.geometry.envelope).area >= box.union(c.geometry.envelope).area / 2 for c in cells
        )
        mask = cv2.imread(str(bccd / "masks" / row["file"].replace("_", "_Mask_").replace("jpg", "png")), 0)
        ours = (
            mask_of(shapely.union_all([getattr(c, part) for c in cells]), mask.shape)
            for part in ("nucleus", "geometry")
        )
        dice.append(
            [2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in zip(ours, (mask > 205, mask > 77), strict=True)]
        )
    assert found / len(truth) >= 0.95
    assert found / len(count.cells) >= 0.90
    assert (np.mean(dice, axis=0) >= (0.85, 0.80)).all()
    wrong = [labels.get(row["file"], "unclassified") not in (row["label"], "unclassified") for row in truth]
    assert np.mean(wrong) <= 0.15
    assert "do not use this count" in count.notes[0]
    assert "trephine leukocytes train" in count.notes[0]
