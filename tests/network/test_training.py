import shutil
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

from marrow import area, section, write_slide
from support import trephine
from trephine.api import TrephineError, analyze
from trephine.objects.geojson import read_features, write_features
from trephine.simulation.slides import simulate
from trephine.tables import read_table
from trephine.training.compare import compare
from trephine.training.evaluate import evaluate
from trephine.training.train import train
from trephine_models.cmlcgan.weights import load_weights

QUICK = {"steps": 2, "batch_size": 2, "crop_um": 32}


@pytest.fixture(scope="module")
def labelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    simulate(folder, slides=3, side_um=260, seed=5)
    return folder / "labelled"


def relabelled(labelled, folder, change):
    shutil.copytree(labelled, folder)
    for file in folder.glob("*.geojson"):
        write_features(file, filter(None, [change(file.stem, one) for one in read_features(file)]))
    return folder


@pytest.fixture
def masks(tmp_path):
    for seed in range(2):
        drawn = section(256, seed, fat_share=0.1, bone_share=0)
        mask = np.zeros((256, 256, 3), np.uint8)
        mask[drawn.labels.cells > 0], mask[drawn.labels.megakaryocytes > 0] = (255, 255, 255), (255, 0, 0)
        cv2.imwrite(tmp_path / f"p{seed}.png", drawn.pixels[..., ::-1])
        cv2.imwrite(tmp_path / f"P{seed}_Mask.jpg", mask)
    return tmp_path


def test_evaluate_counts_objects_and_draws_the_errors(labelled, tmp_path):
    trephine("evaluate", labelled, "--out", tmp_path / "all")
    table = read_table(tmp_path / "all/scores.csv").set_index("class")
    true = [one for file in labelled.glob("*.geojson") for one in read_features(file)]
    assert table.labelled["Megakaryocyte"] == sum(one.classification == "Megakaryocyte" for one in true)
    assert table.f1["Myeloid cell"] > 0.95
    assert table.dice.min() > 0.75

    def without_one_slides(slide, one):
        return None if slide == "simulated-02" and one.classification == "Megakaryocyte" else one

    fewer = evaluate(relabelled(labelled, tmp_path / "in", without_one_slides), tmp_path / "fewer").set_index("class")
    lost = table.found["Megakaryocyte"] - fewer.found["Megakaryocyte"]
    assert fewer["false"]["Megakaryocyte"] - table["false"]["Megakaryocyte"] == lost > 0
    red = [
        (cv2.imread(tmp_path / f"{n}/overlays/simulated-02-1.png") == (0, 40, 255)).all(2).sum()
        for n in ("all", "fewer")
    ]
    assert red[1] > red[0] + 100


def test_outlining_only_megakaryocytes_keeps_nuclei_fat_and_bone(labelled, tmp_path):
    def outlines(_, one):
        kept = one.classification in ("Megakaryocyte", "Training")
        return replace(one, object_type="annotation", nucleus=None) if kept else None

    options = {"steps": 40, "batch_size": 4, "crop_um": 96, "learning_rate": 4e-4}
    trained = train(relabelled(labelled, tmp_path / "in", outlines), tmp_path / "m.safetensors", **options)
    assert trained.scores[["class", "model"]].to_numpy().tolist() == [
        ["Megakaryocyte", "before"],
        ["Megakaryocyte", "after"],
    ]
    assert load_weights(trained.weights).hash != load_weights().hash
    before, after = (evaluate(labelled, tmp_path / "scores", model=model) for model in (None, trained.weights))
    assert (after.dice > before.dice - 0.05).all()
    assert after.f1[0] > before.f1[0] - 0.02


def test_no_patient_stands_on_both_sides(labelled, tmp_path):
    folder = relabelled(labelled, tmp_path / "in", lambda _, one: one)
    file, patients = folder / "simulated-01.geojson", tmp_path / "patients.csv"
    write_features(file, [*read_features(file), area((0, 0, 260, 520), "validation")])
    patients.write_text("Slide;Patient\nsimulated-01.tif;007\nsimulated-02;007\nsimulated-03;8\n")
    trained = train(folder, tmp_path / "a", patients=patients, **QUICK)
    assert "Training regions of 007 were not used" in trained.notes[0]
    alone = train([folder / "simulated-03.tif"], tmp_path / "b", **QUICK)
    assert load_weights(trained.weights).hash == load_weights(alone.weights).hash
    assert (trained.on_training_data, alone.on_training_data) == (False, True)
    with pytest.raises(TrephineError, match="both sides"):
        train(folder / "simulated-01.tif", tmp_path / "c", **QUICK)
    with pytest.raises(TrephineError, match="exists already"):
        train(folder, tmp_path / "a", **QUICK)
    with pytest.raises(TrephineError, match="no labelled region"):
        train(labelled.parent, tmp_path / "d", **QUICK)


def test_a_killed_training_resumes(masks):
    arguments = ["train", masks, "--out", masks / "m", "--mpp", 0.5, "--steps", 30, "--batch-size", 2, "--crop-um", 32]
    with subprocess.Popen(
        [sys.executable, "-m", "trephine", *map(str, arguments)], stderr=subprocess.PIPE, text=True
    ) as run:
        next(line for line in run.stderr if "Training" in line)
        run.kill()
    assert not (masks / "m").exists()
    done = trephine(*arguments)
    assert "resumed at step" in done.stderr
    assert "before" in done.stdout
    assert [path.name for path in masks.glob("m*")] == ["m"]


@pytest.mark.parametrize("preset", ["paper", "slim"])
def test_a_new_model_from_blue_and_white_masks_reports_only_what_it_was_taught(masks, preset):
    trained = train(masks, masks / "out/new", preset=preset, mpp=0.5, **QUICK)
    weights = load_weights(trained.weights)
    assert (weights.preset.name, weights.maps_taught) == (preset, ("cell", "megakaryocyte"))
    slide = write_slide(masks / "out/a.tif", section().pixels[:64, :64], [area((0, 0, 64, 64))])
    row = analyze(slide, masks / "out/results", model=trained.weights).table.iloc[0]
    assert (row.status, row.model_hash) == ("ok", weights.hash)
    assert row[["n_adipocytes", "cellularity", "bone_share"]].isna().all()


def test_masks_that_are_unclear_are_refused(masks):
    for colour, cause in ((255, 255, 255), "no mask has any blue"), ((0, 255, 0), "colours other than"):
        for mask in masks.glob("*.jpg"):
            cv2.imwrite(mask, np.full((256, 256, 3), colour, np.uint8))
        with pytest.raises(TrephineError, match=cause):
            evaluate(masks, masks / "out", mpp=0.5)
    (masks / "P1_Mask.jpg").unlink()
    with pytest.raises(TrephineError, match=r"no partner: p1\.png"):
        evaluate(masks, masks / "out", mpp=0.5)


def test_compare_trains_all_eight_networks_in_folds_by_patient(masks):
    table = compare(masks, masks / "out", folds=2, steps=2, mpp=0.5)
    names = ["FCN-8s", "FCN-16s", "FCN-32s", "SegNet", "Pix2pix", "UNet", "UNet++", "CMLcGAN"]
    assert list(table.network) == names * 2
    folds = read_table(masks / "out/folds.csv")
    assert set(folds.held_out) == {"p0", "p1"}
    # Two steps teach nothing, so every pixel is still background.
    background = 1 - np.mean(
        [(section(256, seed, fat_share=0.1, bone_share=0).labels.cells > 0).mean() for seed in (0, 1)]
    )
    assert list(table.pixel_accuracy[table["class"] == "Myeloid cell"]) == pytest.approx([background] * 8, abs=0.03)


def test_training_from_a_qupath_project(qupath, labelled, tmp_path):
    from trephine.qupath.create import create_project

    create_project(labelled, tmp_path / "project")
    from_project, from_files = (evaluate(inputs, tmp_path / "scores") for inputs in (tmp_path / "project", labelled))
    assert list(from_project.dice) == pytest.approx(list(from_files.dice), abs=0.002)
    assert list(from_project.labelled.dropna()) == list(from_files.labelled.dropna())
