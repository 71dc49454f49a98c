import cv2
import numpy as np
import pytest
import shapely

from marrow import area, disc, found, section, write_slide
from support import shared, trephine
from trephine.api import analyze
from trephine.objects.geojson import read_features
from trephine.tables import read_table
from trephine_models.stains import STAINS, from_density, optical_density

PX_MM2 = 0.25e-6


def run(tmp_path, annotations, pixels=None, **options):
    outcome = analyze(write_slide(tmp_path / "a.tif", pixels, annotations), tmp_path / "out", **options)
    return outcome.table.iloc[0]


def test_holes_parts_and_artifacts_are_subtracted_and_overlaps_count_once(tmp_path):
    ring = shapely.box(0, 0, 300, 300).difference(shapely.box(100, 100, 200, 200))
    parts = shapely.MultiPolygon([ring, shapely.box(400, 400, 500, 500)])
    artifact = shapely.box(0, 0, 50, 50)
    row = run(
        tmp_path, [area(parts, "tissue boundaries"), area((250, 0, 350, 100), name="B"), area(artifact, "ARTIFACT")]
    )
    assert row.roi_area_mm2 == pytest.approx((80_000 + 10_000 + 5_000 - 2_500) * PX_MM2)
    rois = read_table(tmp_path / "out/rois.csv")
    assert list(rois.roi) == ["ROI 1", "B"]
    assert list(rois.roi_area_mm2) == pytest.approx([87_500 * PX_MM2, 10_000 * PX_MM2])

    cells = found(tmp_path / "out/a", "Myeloid cell") + found(tmp_path / "out/a", "Megakaryocyte")
    centres = shapely.centroid([cell.nucleus for cell in cells])
    assert row.n_cells == len(cells) > 30
    assert shapely.intersects(parts.union(shapely.box(250, 0, 350, 100)).difference(artifact), centres).all()
    assert rois.n_cells.sum() - row.n_cells == shapely.intersects(shapely.box(250, 0, 300, 100), centres).sum()


@pytest.mark.parametrize(
    ("annotations", "options", "source", "area_px"),
    [
        ([area((0, 0, 300, 300), None), area((0, 0, 9, 9), "Tumor")], {}, "unclassified annotations", 90_000),
        ([area((0, 0, 300, 300), "Marrow: left"), area((0, 0, 400, 400))], {"roi_class": "marrow"}, "marrow", 90_000),
        ([area(shapely.LineString([(0, 0), (9, 9)]), None)], {}, "detected tissue", 512**2),
        ([area(shapely.Polygon([(0, 0), (200, 200), (200, 0), (0, 200)]))], {}, "Tissue Boundaries", 20_000),
        ([area((-100, 0, 300, 300))], {}, "Tissue Boundaries", 90_000),
        ([area((-900, -900, 900, 900))], {}, "Tissue Boundaries", 512**2),
    ],
)
def test_what_is_measured(tmp_path, annotations, options, source, area_px):
    row = run(tmp_path, annotations, **options)
    assert (row.roi_source, row.roi_area_mm2) == (source, pytest.approx(area_px * PX_MM2, rel=0.01))


@pytest.mark.parametrize(
    ("annotations", "options", "words"),
    [
        ([area((0, 0, 300, 300), "Tumor")], {}, ["1 × 'Tumor'", "--roi-class"]),
        ([area(disc(99, 99, 20), None)], {}, ["1 × unclassified", "--roi-class"]),
        ([area((0, 0, 300, 300))], {"roi_class": "Marrow"}, ["'Marrow'", "1 × 'Tissue Boundaries'"]),
        ([area((9000, 9000, 9900, 9900))], {}, ["another slide", "512 × 512"]),
        ([area(shapely.LineString([(0, 0), (9, 9)]))], {}, ["lines or points"]),
        ([area((0, 0, 99, 99)), area((0, 0, 200, 200), "Artifact")], {}, ["nothing is left"]),
        ([area((0, 0, 300, 300), plane=(2, 0))], {}, ["z=2"]),
    ],
)
def test_unclear_intent_fails_with_the_cause(tmp_path, annotations, options, words):
    row = run(tmp_path, annotations, **options)
    assert row.status == "failed"
    assert [word for word in ["a.tif", *words] if word not in row.error] == []


def test_a_tiny_roi_gets_no_cellularity(tmp_path):
    row = run(tmp_path, [area((100, 100, 110, 110))])
    assert row.status == "ok"
    assert np.isnan(row.cellularity)
    assert "too little" in row.warnings


def test_tissue_detection_keeps_packed_fat_and_leaves_glass_and_dust(tmp_path):
    fatty = section(1200, 1, fat_share=0.97, bone_share=0, tear_share=0, glass_margin_um=40)
    pixels = np.pad(fatty.pixels, ((300, 300), (300, 800), (0, 0)), constant_values=240)
    cv2.circle(pixels, (1900, 300), 25, (150, 60, 110), -1)
    cv2.circle(pixels, (2000, 800), 150, (190, 190, 190), -1)
    row = run(tmp_path, None, pixels)
    (roi,) = read_features(tmp_path / "out/a/rois.geojson")
    assert roi.geometry.bounds[2] < 1500
    assert row.roi_area_mm2 == pytest.approx(fatty.tissue.sum() * PX_MM2, rel=0.08)
    assert row.cellularity < 0.2


def test_background_corrects_the_white_point(tmp_path):
    pixels = np.pad(section().pixels, ((0, 0), (0, 128), (0, 0)), constant_values=240)
    roi = area((0, 0, 400, 400))
    plain = run(tmp_path / "plain", [roi], pixels)
    yellowed = run(tmp_path / "yellow", [roi, area((560, 9, 620, 99), "bg")], (pixels * (0.95, 0.85, 0.6)).astype("u1"))
    assert yellowed.n_cells == pytest.approx(plain.n_cells, rel=0.02)
    assert yellowed.cellularity == pytest.approx(plain.cellularity, abs=0.01)
    packed = section(fat_share=0, bone_share=0).pixels
    assert "lies on tissue" in run(tmp_path / "wrong", [roi, area((200, 200, 300, 300), "Background")], packed).error


def test_glass_alone_and_bone_alone_get_no_cellularity(tmp_path):
    assert np.isnan(
        run(tmp_path / "glass", [area((0, 0, 512, 512))], np.full((512, 512, 3), 240, np.uint8)).cellularity
    )
    annotations = tmp_path / "bone.geojson"
    write_slide(annotations.with_suffix(".tif"), annotations=[area((3620, 1720, 3980, 2020))])
    row = analyze(shared("data/slides/bone-and-fat-20x.tif"), tmp_path / "out", annotations=annotations).table.iloc[0]
    assert row.bone_share > 0.95
    assert row.n_cells == 0
    assert np.isnan(row.cellularity)


def test_bare_glass_in_an_roi_is_skipped_but_counts_as_its_area(tmp_path):
    pixels = np.pad(section().pixels, ((512, 512), (512, 7168), (0, 0)), constant_values=240)
    steps = []
    everything = run(tmp_path / "all", [area((0, 0, 8192, 1536))], pixels, progress=lambda *step: steps.append(step))
    tight = run(tmp_path / "tight", [area((500, 500, 1036, 1036))], pixels)
    assert steps[-1] == ("a", 4, 4)  # With the glass, 16 tiles.
    assert everything.n_cells == tight.n_cells > 100
    assert everything.roi_area_mm2 == pytest.approx(8192 * 1536 * PX_MM2)
    assert np.isnan(everything.cellularity)


def test_blurred_tissue_is_left_out_and_reported(tmp_path):
    pixels = section(1024, 2, bone_share=0).pixels.copy()
    pixels[:, 640:] = cv2.GaussianBlur(pixels, (0, 0), 6)[:, 640:]
    row = run(tmp_path, [area((0, 0, 1024, 1024))], pixels)
    assert row.excluded_area_mm2 == pytest.approx(384 * 1024 * PX_MM2, rel=0.3)
    assert "out of focus" in row.warnings
    assert sum(cell.geometry.centroid.x > 770 for cell in found(tmp_path / "out/a", "Myeloid cell")) == 0


def test_each_bad_slide_gets_a_failed_row_and_the_rest_finish(tmp_path):
    folder, pixels = tmp_path / "slides", section().pixels
    amounts = optical_density(pixels) @ np.linalg.inv(STAINS)
    brown = from_density(amounts[..., :1] * STAINS[0] + amounts[..., 1:2] * np.float32([0.27, 0.57, 0.78]))
    write_slide(folder / "good.TIF")
    write_slide(folder / "uncalibrated.tif", mpp=None)
    write_slide(folder / "coarse.tif", mpp=2.0)
    write_slide(folder / "grey.tif", pixels[..., 1].copy())
    write_slide(folder / "blurred.tif", cv2.GaussianBlur(pixels, (0, 0), 6))
    write_slide(folder / "brown.tif", brown, [area((0, 0, 512, 512))])
    (folder / "broken.svs").write_bytes(b"II*\0 nothing")
    (folder / "notes.txt").write_text("not a slide")
    trephine("analyze", folder, folder / "gone.tif", "--out", tmp_path / "out", status=1)

    table = read_table(tmp_path / "out/slides.csv").set_index("slide")
    causes = {"uncalibrated": "--mpp", "coarse": "too coarse", "grey": "RGB", "blurred": "blurred", "brown": "H&E"}
    causes |= {"broken": "broken.svs", "gone": "no such file"}
    assert {name: cause in table.error[name] for name, cause in causes.items()} == dict.fromkeys(causes, True)
    assert dict(table.status) == {"good": "ok", **dict.fromkeys(causes, "failed")}
    assert table.n_cells.drop("good").isna().all()


def test_slides_with_one_stem_need_geojson_of_their_own(tmp_path):
    write_slide(tmp_path / "a.tiff")
    assert "a.tif.geojson" in run(tmp_path, [area((0, 0, 200, 200))]).error
    (tmp_path / "a.geojson").rename(tmp_path / "A.TIF.GeoJSON")
    assert run(tmp_path, None).roi_area_mm2 == pytest.approx(40_000 * PX_MM2)
