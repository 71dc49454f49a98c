"""Reproduce the figures in docs/white-cells.md, through the public functions.

python benchmarks/leukocytes.py DATA [pbc] [imaging] [finding] [bccd] [speed]

DATA holds `pbc/` and `bccd/`, laid out as that page describes. With no part named, all are run.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import shapely

from trephine.leukocytes.api import classify_leukocytes, evaluate_leukocytes, train_leukocytes
from trephine.objects.geojson import read_features
from trephine.objects.raster import mask_of
from trephine.tables import read_table
from trephine_models.leukocytes.evaluation import Scores, cross_validate, score_model
from trephine_models.leukocytes.model import train

IMAGING: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "unchanged": lambda pixels: pixels,
    "0.4 times the size": lambda pixels: cv2.resize(pixels, None, fx=0.4, fy=0.4, interpolation=cv2.INTER_AREA),
    "bluer, dimmer lamp": lambda pixels: (pixels * (1.0, 0.85, 0.75)).astype(np.uint8),
    "gamma 0.7": lambda pixels: (255 * (pixels / 255) ** 0.7).astype(np.uint8),
    "blur of 1.5 px": lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 1.5),
}


def show(title: str, scores: dict[str, Scores]) -> None:
    for network, one in scores.items():
        print(
            f"{title}, {network}: {one.cells} cells, balanced accuracy {one.balanced_accuracy:.3f}, "
            f"labelled {one.labelled_share:.1%}, wrong {one.wrong_share:.1%}"
        )


def save(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), pixels)


def read(path: Path, mode: int = cv2.IMREAD_COLOR) -> np.ndarray:
    return np.asarray(cv2.imread(str(path), mode))


def pbc(data: Path, work: Path) -> None:
    done = evaluate_leukocytes(data / "pbc", work)
    scores, examples = done.scores, done.labelled.examples
    show("pbc, cross-validated", scores)
    print("  recall:", {name: round(value, 3) for name, value in scores["extended"].recall.items()})
    bare = [replace(one, attributes={}) for one in examples]
    show("pbc, cross-validated without attributes", cross_validate(bare))
    for kind in scores["extended"].recall:
        model = train([one for one in examples if one.label != kind])
        unknown = score_model(model, [one for one in examples if one.label == kind])["extended"]
        print(f"pbc, trained without {kind}s: {1 - unknown.labelled_share:.0%} of them are unclassified")


def imaging(data: Path, work: Path) -> None:
    """Train on four fifths of pbc, and test on changed copies of the rest."""
    for number, file in enumerate(sorted(data.glob("pbc/*/*.jpg"))):
        for folder, change in IMAGING.items() if number % 5 == 0 else [("training", IMAGING["unchanged"])]:
            save(work / folder / file.parent.name / file.name, change(read(file)))
    train_leukocytes(work / "training", work / "model.json")
    for folder in IMAGING:
        scores = evaluate_leukocytes(work / folder, work, model=work / "model.json").scores
        show(f"pbc, held out, {folder}", {"extended": scores["extended"]})


def boxes(file: Path) -> Iterator[shapely.Polygon]:
    for one in ElementTree.parse(file).iter("object"):
        if one.findtext("name") == "WBC":
            yield shapely.box(*(int(one.findtext(f"bndbox/{side}", "")) for side in ("xmin", "ymin", "xmax", "ymax")))


def finding(data: Path, work: Path) -> None:
    """Boxes match one to one at an intersection over union of 0.5. Dice is per field."""
    count = classify_leukocytes(data / "bccd/images", work)
    matched, drawn, dice = 0, 0, []
    for name in count.images["slide"]:
        cells = list(read_features(work / name / "detections.geojson"))
        free = [cell.geometry.envelope for cell in cells]
        for box in boxes(data / f"bccd/boxes/{name}.xml"):
            drawn += 1
            if hits := [one for one in free if one.intersection(box).area >= 0.5 * one.union(box).area]:
                free.remove(hits[0])
                matched += 1
        truth = read(data / f"bccd/masks/{name.replace('_', '_Mask_')}.png", cv2.IMREAD_GRAYSCALE)
        nuclei = mask_of(shapely.union_all([cell.nucleus for cell in cells]), truth.shape)
        bodies = mask_of(shapely.union_all([cell.geometry for cell in cells]), truth.shape)
        dice.append([2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in ((nuclei, truth > 205), (bodies, truth > 77))])
    nucleus, cell = np.mean(dice, axis=0)
    print(f"bccd, {len(dice)} fields, {drawn} boxes: recall {matched / drawn:.3f}, ", end="")
    print(f"precision {matched / len(count.cells):.3f}, nucleus Dice {nucleus:.3f}, cell Dice {cell:.3f}")


def bccd(data: Path, work: Path) -> None:
    """The fields that have one typed cell, whole and cut to that cell's box."""
    table = read_table(data / "bccd/single_wbc.csv")
    for row in table.to_dict("records"):
        pixels = read(data / "bccd/images" / row["file"])
        name = Path(row["label"], row["file"]).with_suffix(".png")
        save(work / "fields" / name, pixels)
        save(work / "boxes" / name, pixels[row["ymin"] : row["ymax"], row["xmin"] : row["xmax"]])
    for form in "fields", "boxes":
        show(f"bccd {form}, shipped model", evaluate_leukocytes(work / form, work, model="shipped").scores)
        show(f"bccd {form}, retrained and cross-validated", evaluate_leukocytes(work / form, work).scores)


def speed(data: Path, work: Path) -> None:
    """The whole command, start-up and report included."""
    folders = sorted(str(path) for path in (data / "pbc").iterdir() if path.is_dir())
    command = [sys.executable, "-m", "trephine", "leukocytes", "classify", *folders, "--cropped", "--out", str(work)]
    start = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    elapsed, cpu = time.monotonic() - start, sum(os.times()[2:4])
    cells = len(read_table(work / "cells.csv"))
    print(f"{cells} crops: {cells / elapsed:.0f} a second, {cells / cpu:.0f} a CPU second")


def main() -> None:
    parts = {part.__name__: part for part in (pbc, imaging, finding, bccd, speed)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as work:
            parts[name](arguments.data, Path(work))


if __name__ == "__main__":
    main()
