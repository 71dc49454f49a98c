"""Accuracy and robustness on the public marrow: python benchmarks/accuracy.py ../shared [--model FILE]

With --held-out FOLD, only the patients and the part of the femur that this fold of the recipe leaves out are scored.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import shapely
import tifffile

from trephine.api import analyze, load_settings
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features, write_features
from trephine_models.stains import STAINS, Floats, Rgb, from_density, optical_density, stain_mixing

RECIPE = Path(__file__).parents[1] / "recipe"
FOLDS = json.loads((RECIPE / "folds.json").read_text())
SIDE_PX, FEMUR_PX = 1200, (12288, 8192)
OTHER_DYES = np.array([[0.56, 0.72, 0.41], [0.12, 0.95, 0.29], STAINS[2]], np.float32)
"""A redder haematoxylin and a colder eosin, which the standard colour cannot undo exactly."""


def stained(mixing: Floats) -> Callable[[Rgb], Rgb]:
    return lambda pixels: from_density(optical_density(pixels) @ mixing)


def compressed(pixels: Rgb) -> Rgb:
    return cv2.imdecode(cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 50])[1], 1)[..., ::-1]


CHANGES: dict[str, Callable[[Rgb], Rgb]] = {
    "20x": lambda pixels: cv2.resize(pixels, (SIDE_PX // 2,) * 2, interpolation=cv2.INTER_AREA),
    "turned": np.rot90,
    "JPEG 50": compressed,
    "paler": stained(stain_mixing(0.5, 0.5)),
    "darker": stained(stain_mixing(1.5, 1.5)),
    "pinker": stained(stain_mixing(0.7, 1.5)),
    "bluer": stained(stain_mixing(1.4, 0.6)),
    "dyes": stained((np.linalg.inv(STAINS) @ OTHER_DYES).astype(np.float32)),
}


def megakaryocytes(folder: Path) -> list[shapely.Geometry]:
    return [
        one.geometry for one in read_features(folder / "detections.geojson") if one.classification == "Megakaryocyte"
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("--model", type=Path)
    parser.add_argument("--settings", type=Path)
    parser.add_argument("--held-out", choices=FOLDS, nargs="?", const="a")
    parser.add_argument("--fields-only", action="store_true")
    options = parser.parse_args()
    run = {"model": options.model, "settings": load_settings(options.settings)}
    fields = sorted((options.shared / "data/marrow-fields").glob("*.tif"))
    fold = FOLDS.get(options.held_out)
    fields = [field for field in fields if not fold or field.stem.split("_")[1] in fold["patients"]]
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        (work / "labels").mkdir()
        for field in fields:
            shutil.copy(field.parent / "labels" / f"{field.stem}.json", work / "labels")
        plain = analyze(fields, work / "plain", **run).table.set_index("slide")
        subprocess.run(
            [sys.executable, options.shared / "tools/score_fields.py", work / "plain", work / "labels"], check=True
        )
        fat = [json.loads((work / "labels" / f"{field.stem}.json").read_text())["fat_fraction"] for field in fields]
        print(f"Cellularity less (1 - fat fraction): {np.round(plain.cellularity - 1 + fat, 3).tolist()}")

        found = {field.stem: megakaryocytes(work / "plain" / field.stem) for field in fields}
        outlines, dice = json.loads((RECIPE / "megakaryocytes.json").read_text()), []
        for name, cells in found.items():
            for true in map(shapely.Polygon, outlines.get(name, {}).get("clear", [])):
                dice.append(max([0, *(2 * true.intersection(one).area / (true.area + one.area) for one in cells)]))
        print(f"Dice of each clear MK (0 if missed): {np.round(dice, 2).tolist()}, mean {np.mean(dice):.3f}")

        for change, changed in CHANGES.items():
            for field in fields:
                pixels, path = changed(tifffile.imread(field)), work / change / field.name
                path.parent.mkdir(exist_ok=True)
                tifffile.imwrite(path, pixels)
                write_features(path.with_suffix(".geojson"), [Feature(shapely.box(0, 0, *pixels.shape[:2]))])
            scale = SIDE_PX / len(pixels)
            table = analyze(work / change, work / change / "out", mpp=0.25 * scale, **run).table.set_index("slide")
            lost = gained = 0
            for name, cells in found.items():
                points = shapely.get_coordinates(shapely.centroid(megakaryocytes(work / change / "out" / name))) * scale
                points = np.c_[SIDE_PX - points[:, 1], points[:, 0]] if change == "turned" else points
                same = sum(shapely.contains_xy(cell, *points.T).any() for cell in cells)
                lost, gained = lost + len(cells) - same, gained + len(points) - same
            cells, cellularity = (
                (table.n_cells / plain.n_cells - 1).abs(),
                (table.cellularity - plain.cellularity).abs(),
            )
            print(
                f"{change:8} worst change: cells {cells.max(skipna=False):.1%}, in cellularity "
                f"{cellularity.max(skipna=False):.3f}; MKs lost {lost}, gained {gained}"
            )

        if not options.fields_only:
            femur, part = options.shared / "data/slides/bone-and-fat-20x.tif", work / "part.geojson"
            if fold:
                left, right = (0, fold["share"]) if fold["side"] == "left" else (1 - fold["share"], 1)
                write_features(part, [Feature(shapely.box(left * FEMUR_PX[0], 0, right * FEMUR_PX[0], FEMUR_PX[1]))])
            row = analyze(femur, work / "femur", annotations=part if fold else None, **run).table.iloc[0]
            print(f"Femur: {row.n_megakaryocytes} MKs in {row.roi_area_mm2:.1f} mm², cellularity {row.cellularity:.3f}")


if __name__ == "__main__":
    main()
