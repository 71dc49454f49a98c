"""A whole analysis against its peers, side by side: python benchmarks/speed.py ../shared/data [--scale]

Trephine is timed from the start of its process to its last file, as the median of three runs. QuPath's cell detection
is timed alone, in a Java that has already started and warmed up, on the same ROIs and on all cores. --scale adds slides
of 200 mm². What takes a minute varies little, and runs once.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tiled_slide import write_tiled_slide

PAPER_SETTINGS = {
    "detectionImageBrightfield": "Hematoxylin OD",
    "requestedPixelSizeMicrons": 0.5,
    "backgroundRadiusMicrons": 8.0,
    "medianRadiusMicrons": 0.0,
    "sigmaMicrons": 1.5,
    "minAreaMicrons": 10.0,
    "maxAreaMicrons": 400.0,
    "threshold": 0.1,
    "maxBackground": 2.0,
    "watershedPostProcess": True,
    "cellExpansionMicrons": 5.0,
    "includeNuclei": True,
    "smoothBoundaries": True,
    "makeMeasurements": True,
}
PAPER_PRESET_MM2 = 0.5


def run_trephine(slide: Path, out: Path, *options: str | Path) -> tuple[float, int, dict]:
    """Seconds, peak memory in kB, and `run.json`."""
    shutil.rmtree(out / slide.stem, ignore_errors=True)
    start = time.perf_counter()
    command = [sys.executable, "-m", "trephine", "analyze", slide, "--out", out, *options]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"Trephine failed on {slide}; see {out / 'slides.csv'}")
    return seconds, usage.ru_maxrss, json.loads((out / slide.stem / "run.json").read_bytes())


def time_trephine(slide: Path, out: Path, *options: str | Path) -> float:
    runs = [run_trephine(slide, out, *options)]
    runs += [run_trephine(slide, out, *options) for _ in range(2 if runs[0][0] < 60 else 0)]
    seconds, peak_kb, record = sorted(runs, key=lambda run: run[0])[len(runs) // 2]
    print(
        f"{slide.stem}{' in float32' if options else ''} on {record['device']}: {seconds:.1f} s "
        f"{[round(run[0], 1) for run in runs]}, "
        f"{record['row']['roi_area_mm2']:.1f} mm² of ROI, {record['row']['n_cells']:.0f} cells, "
        f"peak {peak_kb / 1e6:.2f} GB\n  stages: {record['timings_s']}",
        flush=True,
    )
    return seconds


def time_qupath(slide: Path, rois: Path) -> tuple[float, int]:
    from trephine.qupath.image import Image
    from trephine.qupath.jvm import java, library

    with Image.as_trephine_reads(slide).open_server(keep_tiles=True) as server:
        data = java("qupath.lib.images.ImageData")(
            server, java("qupath.lib.images.ImageData$ImageType").BRIGHTFIELD_H_E
        )
        regions = library("GeoJson").read(rois)
        data.getHierarchy().addObjects(regions)
        data.getHierarchy().getSelectionModel().selectObjects(regions)
        start = time.perf_counter()
        java("qupath.lib.scripting.QP").runPlugin(
            "qupath.imagej.detect.cells.WatershedCellDetection", data, json.dumps(PAPER_SETTINGS)
        )
        return time.perf_counter() - start, data.getHierarchy().getDetectionObjects().size()


def paper_preset_seconds_per_mm2() -> float:
    """Plain PyTorch in float32, on the paper's 512 px tiles. The weights make no difference to the time."""
    import torch

    from trephine_models.cmlcgan.generator import Generator
    from trephine_models.cmlcgan.presets import PRESETS

    generator, tile_mm2 = Generator(PRESETS["paper"]).eval(), (512 * PRESETS["paper"].pixel_size_um / 1000) ** 2
    tiles, start = round(PAPER_PRESET_MM2 / tile_mm2), time.perf_counter()
    with torch.inference_mode():
        for _ in range(tiles):
            generator(torch.rand(1, 3, 512, 512))
    return (time.perf_counter() - start) / (tiles * tile_mm2)


def network_mm2_per_second() -> float:
    """On the device that an analysis would choose."""
    import numpy as np

    from trephine.detection.engine import Engine
    from trephine_models.cmlcgan.weights import load_weights

    engine, tile = Engine(load_weights()), np.full((1792, 1792, 3), 200, np.uint8)
    tiles = [tile] * 4 * engine.threads
    with ThreadPoolExecutor(engine.threads) as pool:
        list(pool.map(engine.network.predict, tiles))
        start = time.perf_counter()
        list(pool.map(engine.network.predict, tiles))
    return len(tiles) * (len(tile) * engine.weights.preset.pixel_size_um / 1000) ** 2 / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--scale", action="store_true")
    options = parser.parse_args()
    fields = sorted(options.data.glob("marrow-fields/*.tif"))
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        dense, out = work / "dense.tif", work / "out"
        dense_mm2 = write_tiled_slide(dense, fields, 20)
        slides = [fields[0], dense, *sorted(options.data.glob("slides/*.tif"))]
        # All of Trephine's runs come first: a child's peak memory counts that of its parent, which Java would swell.
        ours = {slide: time_trephine(slide, out) for slide in slides}
        (work / "float32.toml").write_text("float32 = true")
        in_float32 = time_trephine(dense, work / "float32", "--settings", work / "float32.toml")
        for name, tissue_mm2, glass_share in [("large", 200, 0), ("mostly-glass", 20, 0.9)] * options.scale:
            tissue_mm2 = write_tiled_slide(work / f"{name}.tif", fields, tissue_mm2, glass_share)
            per_mm2 = time_trephine(work / f"{name}.tif", out) / tissue_mm2
            print(
                f"  {per_mm2:.2f} s per mm² of tissue, {per_mm2 / (ours[dense] / dense_mm2):.2f} of the dense slide's"
            )

        time_qupath(fields[0], out / fields[0].stem / "rois.geojson")
        for slide in slides[1:]:
            seconds, cells = time_qupath(slide, out / slide.stem / "rois.geojson")
            plain = f" ({seconds / in_float32:.1f}× in float32)" if slide == dense else ""
            print(f"QuPath on {slide.stem}: {seconds:.1f} s, {cells} cells; {seconds / ours[slide]:.1f}× ours{plain}")
    print(f"The network alone: {network_mm2_per_second():.1f} mm² a second")
    paper = paper_preset_seconds_per_mm2()
    print(f"The paper preset: {paper:.0f} s per mm²; Trephine is {paper / (ours[dense] / dense_mm2):.0f}× as fast")


if __name__ == "__main__":
    main()
