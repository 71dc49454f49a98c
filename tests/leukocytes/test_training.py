import json
import shutil

import numpy as np
import pytest
import shapely

from browser import opened
from leukocytes.smears import TYPES, class_folders, mosaic, read, real_cells, save
from support import shared, trephine
from trephine.errors import InputError
from trephine.leukocytes.api import classify_leukocytes, evaluate_leukocytes, train_leukocytes
from trephine.objects.feature import Feature
from trephine.objects.geojson import write_features
from trephine_models.errors import ModelError
from trephine_models.leukocytes import storage
from trephine_models.leukocytes.evaluation import cross_validate
from trephine_models.leukocytes.examples import Example


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    root = class_folders(tmp_path_factory.mktemp("pbc"), {kind: (kind, 40) for kind in TYPES})
    shutil.copy(shared("data/leukocytes/pbc/labels.csv"), root)
    return evaluate_leukocytes(root, root / "out")


def test_cross_validation_on_a_sample_of_pbc(evaluated):
    """Trained on a tenth as many cells as the shipped model, so a little below its figures."""
    networks = json.loads((evaluated.report.parent / "metrics.json").read_text())["networks"]
    assert networks["extended"]["balanced_accuracy"] >= 0.93
    assert networks["leukoA"]["balanced_accuracy"] >= 0.8
    assert networks["leukoB"]["balanced_accuracy"] >= 0.8
    assert [sum(row.values()) for row in networks["extended"]["confusion"].values()] == [40] * 5
    assert all("nucleus_shape" in one.attributes for one in evaluated.labelled.examples)


def test_shuffled_labels_score_as_chance(evaluated):
    examples = evaluated.labelled.examples
    labels = np.random.default_rng(0).permutation([one.label for one in examples])
    pairs = zip(labels, examples, strict=True)
    shuffled = [Example(str(label), one.values, one.altered_values, one.attributes) for label, one in pairs]
    assert max(one.balanced_accuracy for one in cross_validate(shuffled).values()) < 0.3


def test_the_shipped_parameters_fit_todays_features(evaluated):
    calls = storage.load().classify(np.array([one.values for one in evaluated.labelled.examples]))
    assert (
        np.mean([call.label == one.label for call, one in zip(calls, evaluated.labelled.examples, strict=True)]) >= 0.97
    )
    assert np.median([call.strangeness for call in calls]) < 0.4


def test_the_evaluation_report_shows_the_confusion_matrix(evaluated):
    with opened(evaluated.report) as page:
        page.check()
        rows = page.rows("h2 + table")
    confusion = evaluated.scores["extended"].confusion
    assert [row[:7] for row in rows[1:]] == [[name, *map(str, row.values())] for name, row in confusion.items()]


def test_a_labs_own_types_without_attributes(tmp_path):
    counts = {"Segmented": ("neutrophil", 15), "Lymph": ("lymphocyte", 15), "Baso": ("basophil", 2)}
    root = class_folders(tmp_path / "lab", counts)
    shutil.copy(real_cells("lymphocyte", 1)[0], root / "Lymph/copy.jpg")
    (root / "Lymph/empty.png").touch()
    done = trephine("leukocytes", "train", root, "--out", tmp_path / "lab.json", status=1)
    assert "15 lymph, 15 segmented" in done.stdout
    for words in "'baso' was left out", "1 cells are copies", "empty.png":
        assert words in done.stderr
    unseen = real_cells("lymphocyte", 4, start=1) + real_cells("neutrophil", 4, start=1)
    for network in "extended", "leukoA", "leukoB":
        count = classify_leukocytes(
            unseen, tmp_path / network, cropped=True, network=network, model=tmp_path / "lab.json"
        )
        assert (count.cells["label"] == ["lymph"] * 4 + ["segmented"] * 4).sum() >= 7
    other = class_folders(
        tmp_path / "other", {"segmented": ("neutrophil", 3), "eosinophil": ("eosinophil", 2)}, start=1
    )
    scores = evaluate_leukocytes(other, tmp_path / "out", model=tmp_path / "lab.json").scores["extended"]
    assert scores.recall == {"eosinophil": 0, "segmented": 1}


def test_training_on_annotations(tmp_path):
    slide = save(tmp_path / "smear.png", mosaic(["eosinophil", "lymphocyte"], 6))
    points = shapely.MultiPoint([(360 * n + 180, 180) for n in range(6)])
    boxes = [shapely.box(360 * n + 110, 470, 360 * n + 250, 610) for n in range(5)]
    marks = [
        Feature(points, classification="Eosinophil"),
        *(Feature(box, classification="Lymphocyte") for box in boxes),
    ]
    write_features(
        tmp_path / "smear.geojson", [*marks, Feature(shapely.box(0, 0, 999, 700), classification="Artifact")]
    )
    done = train_leukocytes(slide, tmp_path / "lab.json")
    assert dict(zip(done.model.types, done.model.cells, strict=True)) == {"eosinophil": 6, "lymphocyte": 5}
    values = np.array([one.values for one in done.labelled.examples])
    assert storage.load(tmp_path / "lab.json").classify(values) == done.model.classify(values)

    write_features(tmp_path / "smear.geojson", [*marks, Feature(shapely.Point(180, 540), classification="Monocyte")])
    with pytest.raises(InputError, match=r"smear\.png: the cell at .* lymphocyte and as monocyte"):
        train_leukocytes(slide, tmp_path / "lab.json")


def test_too_little_to_train_on(tmp_path):
    with pytest.raises(ModelError, match="two or more types"):
        train_leukocytes(class_folders(tmp_path / "one", {"a": ("monocyte", 5)}), tmp_path / "lab.json")
    with pytest.raises(InputError, match="sub-folder of images for each type"):
        train_leukocytes(tmp_path / "one/a", tmp_path / "lab.json")
    assert not (tmp_path / "lab.json").exists()


def test_attributes_go_to_the_file_that_their_row_names(tmp_path):
    for kind in "monocyte", "basophil":
        for number, file in enumerate(real_cells(kind, 2)):
            save(tmp_path / kind / f"{number}.png", read(file))
    table = tmp_path / "labels.csv"
    table.write_text("file,nucleus_shape\nD:\\cells\\monocyte\\0.png,round\nbasophil/1.png,lobed\n7.png,band\n")
    labelled = evaluate_leukocytes(tmp_path, tmp_path / "out", model="shipped").labelled
    assert [one.attributes.get("nucleus_shape") for one in labelled.examples] == [None, "lobed", "round", None]
    assert labelled.notes == ["1 rows of labels.csv, such as '7.png', fit no image."]
    for rows, cause in (
        ("0.png,round", "fits basophil/0.png and monocyte/0.png"),
        ("basophil/0.png,round\nbasophil/0.png,band", "conflicting rows"),
    ):
        table.write_text(f"file,nucleus_shape\n{rows}\n")
        with pytest.raises(InputError, match=cause):
            evaluate_leukocytes(tmp_path, tmp_path / "out", model="shipped")


def test_images_that_are_not_used_are_noted(tmp_path):
    root = class_folders(tmp_path / "lab", {"monocyte": ("monocyte", 2), "basophil": ("basophil", 1)})
    twice = real_cells("monocyte", 1)[0]
    for name in "basophil/again.jpg", "loose.jpg", "monocyte/patient 1/deep.jpg", "blast/only.bmp":
        (root / name).parent.mkdir(exist_ok=True)
        shutil.copy(twice, root / name)
    labelled = evaluate_leukocytes(root, tmp_path / "out", model="shipped").labelled
    assert [one.label for one in labelled.examples] == ["basophil", "monocyte"]
    assert labelled.notes[0].startswith("3 images, such as loose.jpg, were not read.")
    assert f"basophil in basophil/again.jpg and monocyte in monocyte/{twice.name}" in labelled.notes[1]
