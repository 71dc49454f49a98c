import json
import shutil

import cv2
import filelock
import numpy as np
import pytest

from browser import opened
from leukocytes.smears import TYPES, drawn_smear, read, real_cells, save
from support import shared, trephine
from trephine.errors import InputError, UsageError
from trephine.leukocytes.api import classify_leukocytes
from trephine.objects.geojson import read_features
from trephine.tables import read_table
from trephine_models.errors import ModelError
from trephine_models.leukocytes import storage

HOSTILE = "=1+1 <img src=x onerror=alert(1)> é"


def field(folder, name="field", cells=((150, 150),)):
    return save(folder / f"{name}.png", drawn_smear((400, 300), cells))


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """Two real cells of each type, a drawn one, a crop of red cells and a truncated file."""
    folder = tmp_path_factory.mktemp("crops")
    truth = {file.name: kind for kind in TYPES for file in real_cells(kind, 2)}
    for name, kind in truth.items():
        shutil.copy(shared(f"data/leukocytes/pbc/{kind}/{name}"), folder)
    save(folder / f"{HOSTILE}.png", drawn_smear((360, 360), [(180, 180)], 66))
    save(folder / "red.png", drawn_smear((360, 360), [], 66))
    (folder / "broken.jpg").write_bytes(real_cells("monocyte", 1)[0].read_bytes()[:3000])
    done = trephine("leukocytes", "classify", folder, "--cropped", "--out", folder / "out", status=1)
    return folder / "out", truth, done


def test_cells_csv_has_a_label_posteriors_and_evidence(counted):
    out, truth, done = counted
    cells = read_table(out / "cells.csv").set_index("image")
    assert cells["label"].to_dict() == truth | {f"{HOSTILE}.png": "unclassified", "red.png": "unclassified"}
    probabilities = cells.loc[list(truth), [f"p_{kind}" for kind in TYPES]]
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
    assert probabilities.idxmax(axis=1).str[2:].to_dict() == truth
    assert cells.loc[list(truth), "evidence"].str.fullmatch(r"(\w+ [+-][\d.]+(; )?){3}").all()
    assert cells.loc[f"{HOSTILE}.png", "reason"] == "unlike the training cells"
    assert cells.loc["red.png", "reason"] == "no white cell found"
    assert np.isnan(cells.loc["red.png", "p_monocyte"])
    assert "\n=" not in (out / "cells.csv").read_text()
    assert "trephine leukocytes train" in done.stderr


def test_a_broken_image_fails_alone(counted):
    out, _, done = counted
    images = read_table(out / "images.csv").set_index("slide")
    assert images["status"].value_counts().to_dict() == {"ok": 12, "failed": 1}
    assert "broken.jpg" in images.loc["broken", "error"]
    assert "broken.jpg" in done.stderr


def test_the_differential_counts_unclassified_cells(counted):
    shares = read_table(counted[0] / "differential.csv")
    assert shares["label"].tolist() == [*TYPES, "unclassified"]
    np.testing.assert_allclose(shares[["share", "ci_low", "ci_high"]], [[1 / 6, 0.0209, 0.4841]] * 6, atol=1e-4)


def test_the_report_leads_with_unclassified_cells(counted):
    with opened(counted[0] / "report.html") as page:
        page.check()
        assert "Blasts, immature granulocytes and nucleated red cells are not modelled." in page.text()
        assert page.rows("table")[-1] == ["unclassified", "2", "16.7%", "2.1–48.4%"]
        assert HOSTILE in page.text(".gallery")
        assert page.evaluate("document.images.length") == 11


@pytest.mark.parametrize(
    "change",
    [
        lambda pixels: cv2.resize(pixels, None, fx=0.45, fy=0.45, interpolation=cv2.INTER_AREA),
        lambda pixels: cv2.resize(pixels, None, fx=3.5, fy=3.5, interpolation=cv2.INTER_CUBIC),
        lambda pixels: (pixels * (0.7, 0.85, 1.0)).astype(np.uint8),
        lambda pixels: np.rot90(pixels)[70:-70, 70:-70].copy(),
    ],
    ids=["coarser", "finer", "bluer lamp", "turned and tight"],
)
def test_labels_survive_other_imaging(tmp_path, change):
    for kind in TYPES:
        for number, file in enumerate(real_cells(kind, 3)):
            save(tmp_path / f"{kind}-{number}.jpg", change(read(file)))
    cells = classify_leukocytes(tmp_path, tmp_path / "out", cropped=True).cells
    assert (cells["label"] == cells["image"].str.split("-").str[0]).sum() >= 14


def test_marrow_histology_gets_no_labels(tmp_path):
    pixels = read(shared("data/marrow-fields/graz_0001_02.tif"))[:400, :400]
    cells = classify_leukocytes(save(tmp_path / "marrow.png", pixels), tmp_path / "out", mpp=0.25).cells
    assert (cells["label"] != "unclassified").sum() <= 0.15 * len(cells)


@pytest.mark.parametrize("cropped", [False, True])
def test_blank_and_tiny_images_give_no_cell(tmp_path, cropped):
    random = np.random.default_rng(0)
    for name, pixels in {
        "white": np.full((200, 300, 3), 255, np.uint8),
        "black": np.zeros((200, 300, 3), np.uint8),
        "purple": np.full((200, 200, 3), (130, 125, 200), np.uint8),
        "dot": np.full((1, 1, 3), 200, np.uint8),
        "strip": random.integers(120, 255, (3, 900, 3), np.uint8),
        "noise": random.integers(100, 255, (90, 90, 3), np.uint8),
    }.items():
        save(tmp_path / f"{name}.png", pixels)
    count = classify_leukocytes(tmp_path, tmp_path / "out", cropped=cropped)
    assert not count.failed
    assert count.cells["label"].tolist() == ["unclassified"] * 6 * cropped


def test_later_runs_keep_earlier_rows_and_names(tmp_path):
    first, second = field(tmp_path / "a"), field(tmp_path / "b", cells=[(100, 150), (300, 150)])
    classify_leukocytes(first, tmp_path / "out")
    before = (tmp_path / "out/cells.csv").read_text()
    classify_leukocytes(second, tmp_path / "out")
    assert (tmp_path / "out/cells.csv").read_text().startswith(before)
    count = classify_leukocytes(second, tmp_path / "out")
    assert count.cells["slide"].tolist() == ["field", "field-2", "field-2"]
    assert {name: shares[0].total for name, shares in count.by_slide.items()} == {"field": 1, "field-2": 2}
    assert not list(tmp_path.glob("out/*/replaced-*"))
    with pytest.raises(InputError, match="another model or network"):
        classify_leukocytes(second, tmp_path / "out", network="leukoA")
    assert len(classify_leukocytes([first, second], tmp_path / "out", network="leukoA").cells) == 3


def test_each_smear_has_a_count_of_its_own(tmp_path):
    row = [(100 + 130 * n, 100) for n in range(12)]
    for name, cells in {"a": row, "b": row[:10], "c": row[:2]}.items():
        save(tmp_path / f"{name}.png", drawn_smear((1700, 250), cells))
    count = classify_leukocytes(tmp_path, tmp_path / "out")
    totals = read_table(tmp_path / "out/differential.csv").groupby("slide")["count"].sum()
    assert totals.to_dict() == {"": 24, "a": 12, "b": 10, "c": 2}
    with opened(count.report) as page:
        assert [row[:2] for row in page.rows("table:nth-of-type(2)")[1:]] == [["a", "12"], ["b", "10"]]


def test_an_interrupted_run_keeps_what_it_finished(tmp_path):
    def interrupt(task, done, total):
        if done == 1:
            raise KeyboardInterrupt

    fields = [field(tmp_path, "a"), field(tmp_path, "b", [(250, 150)])]
    with pytest.raises(KeyboardInterrupt):
        classify_leukocytes(fields, tmp_path / "out", progress=interrupt)
    assert read_table(tmp_path / "out/cells.csv")["slide"].tolist() == ["a"]
    assert classify_leukocytes(fields[1], tmp_path / "out").cells["slide"].tolist() == ["a", "b"]


def test_an_edited_geojson_is_saved_before_it_is_replaced(tmp_path):
    image, objects = field(tmp_path), tmp_path / "out/field/detections.geojson"
    classify_leukocytes(image, tmp_path / "out")
    objects.write_text(objects.read_text().replace("Unclassified leukocyte", "Blast"))
    classify_leukocytes(image, tmp_path / "out")
    (saved,) = objects.parent.glob("replaced-*.geojson")
    assert [one.classification for one in read_features(saved)] == ["Blast"]


def test_folders_that_are_not_ours_to_write(tmp_path):
    image = field(tmp_path)
    (tmp_path / "cells.csv").write_text("mine")
    with pytest.raises(InputError, match="not a white-cell count"):
        classify_leukocytes(image, tmp_path)
    assert (tmp_path / "cells.csv").read_text() == "mine"
    with filelock.FileLock(tmp_path / "out/.lock"), pytest.raises(InputError, match="another run"):
        classify_leukocytes(image, tmp_path / "out")


def test_wrong_usage(tmp_path):
    for wrong in {"network": "leukoC"}, {"mpp": -1}, {"cropped": True, "roi_class": "a"}:
        with pytest.raises(UsageError):
            classify_leukocytes(tmp_path, tmp_path / "out", **wrong)
    trephine("leukocytes", "classify", tmp_path, "--out", tmp_path, "--network", "leukoC", status=2)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:5000], "truncated"),
        (lambda text: text.replace('"limit":', '"limit":1'), "checksum"),
        (lambda text: json.dumps(json.loads(text) | {"version": 99}), "version 99"),
        (lambda text: "[]", "Expected `object`"),
    ],
)
def test_a_damaged_model_is_refused(tmp_path, damage, cause):
    (tmp_path / "lab.json").write_text(damage(storage.SHIPPED.read_text()))
    with pytest.raises(ModelError, match=rf"lab\.json .*{cause}"):
        classify_leukocytes(field(tmp_path), tmp_path / "out", model=tmp_path / "lab.json")
