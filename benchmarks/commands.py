"""Times of the commands that users call, small and large: python benchmarks/commands.py ../shared/data"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import shapely
from tiled_slide import write_tiled_slide

from trephine.api import analyze
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features, write_features

LARGE_MM2, MEGAKARYOCYTES = 5, 3000


def timed(label: str, work: Callable[[], object]) -> None:
    start = time.perf_counter()
    work()
    print(f"{label:58} {time.perf_counter() - start:6.1f} s", flush=True)


def shell(label: str, *arguments: str | Path) -> None:
    command = [sys.executable, "-m", "trephine", *arguments]
    timed(label, lambda: subprocess.run(command, check=True, capture_output=True))


def main(data: Path) -> None:
    fields = sorted(data.glob("marrow-fields/*.tif"))
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        large = work / "large.tif"
        write_tiled_slide(large, fields, LARGE_MM2)
        shell("--help", "--help")
        analyze(fields[1], work / "warm")
        for size, slide in ("one field", fields[0]), (f"{LARGE_MM2} mm²", large):
            out, project = work / f"{size} results", work / f"{size} project"
            shell(f"analyze, {size}", "analyze", slide, "--out", out)
            timed(f"analyze from a running Python, {size}", lambda: analyze(slide, out, overwrite=True))  # noqa: B023
            shell(f"measure, {size}", "measure", slide, "--out", out)
            shell(f"qupath create, {size}", "qupath", "create", slide, "--out", project)
            shell(f"the Analyse script, {size}", "qupath", "run", project, "analyse")
            shell(f"analyze a project again, with write-back, {size}", "analyze", project, "--out", out)
            shell(f"measure a project, {size}", "measure", project, "--out", out)
            shell(f"the Cellularity script, {size}", "qupath", "run", project, "cellularity")

        (roi,) = read_features(large.with_suffix(".geojson"))
        centres = shapely.points(np.random.default_rng(0).uniform(0, roi.geometry.bounds[2:], (MEGAKARYOCYTES, 2)))
        cells = [Feature(one.buffer(50), "cell", "Megakaryocyte", one.buffer(25)) for one in centres]
        write_features(large.with_suffix(".geojson"), [roi, *cells])
        shell(f"measure and report {MEGAKARYOCYTES} megakaryocytes", "measure", large, "--out", work / "many")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
