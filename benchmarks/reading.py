"""Processor time to read slides and a million cells: `python benchmarks/reading.py SLIDE...`."""

import sys
import tempfile
import time
from pathlib import Path

import cv2
import shapely

from trephine.objects.encoding import encode_feature
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features
from trephine.slides.open import open_slide

BOX_PX, WANTED_UM, OVERVIEW_UM = 2300, 0.5, 8


def time_slide(path: str) -> None:
    with open_slide(path) as slide:
        if slide.pixel_size_um is None:
            print(f"{path}: no pixel size")
            return
        (width, height), pixel_um = slide.size_px, slide.pixel_size_um[0]
        side = BOX_PX * WANTED_UM / pixel_um
        start = time.process_time()
        for row in range(int(height // side) + 1):
            for column in range(int(width // side) + 1):
                slide.read((column * side, row * side, (column + 1) * side, (row + 1) * side), (BOX_PX, BOX_PX))
        boxes = time.process_time()
        slide.read((0, 0, width, height), (int(width * pixel_um / OVERVIEW_UM), int(height * pixel_um / OVERVIEW_UM)))
        per_mm2 = (boxes - start) / (width * height * pixel_um**2 / 1e6)
        print(f"{path}: {per_mm2:.3f} s/mm², overview {time.process_time() - boxes:.3f} s")


def time_cells() -> None:
    centres = [shapely.Point(20000 + 41.3 * index, 30000) for index in range(1000)]
    cells = (Feature(at.buffer(20, 4), "cell", "Myeloid cell", at.buffer(12, 4)) for at in centres)
    thousand = b",\n".join(map(encode_feature, cells))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cells.geojson")
        with path.open("wb") as file:
            file.writelines([b"[", thousand, *[b",", thousand] * 999, b"]"])
        start = time.process_time()
        count = sum(1 for _ in read_features(path))
        print(f"{count:,} cells, {path.stat().st_size / 1e6:.0f} MB: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    cv2.setNumThreads(1)
    for argument in sys.argv[1:]:
        time_slide(argument)
    time_cells()
