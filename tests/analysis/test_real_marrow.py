"""The shipped weights were trained on these images, so the figures are a fit, and guard against regressions."""

import json
import subprocess
import sys

import pytest
import tifffile

from marrow import found, restained, write_slide
from support import shared
from trephine.api import analyze
from trephine.tables import read_table


def test_the_marrow_fields(tmp_path):
    fields = shared("data/marrow-fields")
    table = analyze(fields, tmp_path).table.set_index("slide")
    score = json.loads(subprocess.check_output([sys.executable, shared("tools/score_fields.py"), tmp_path]))
    assert score["nucleus_f1"] >= 0.93
    assert score["megakaryocytes_found"] >= 6
    assert score["megakaryocytes_false"] <= 1
    assert score["fat_error_mean"] <= 0.03
    fat = {name: json.loads((fields / f"labels/{name}.json").read_text())["fat_fraction"] for name in table.index}
    assert dict(1 - table.cellularity) == pytest.approx(fat, abs=0.1)
    assert table.excluded_area_mm2.max() < 0.005


@pytest.mark.parametrize("strengths", [(0.5, 0.5, 0.5), (1.5, 1.5, 1.5), (0.7, 1.5, 1.1), (1.4, 0.6, 1)])
def test_another_stain_gives_the_same_marrow(tmp_path, strengths):
    field = tifffile.imread(shared("data/marrow-fields/graz_0001_02.tif"))
    changed = restained(field, strengths)
    slides = [write_slide(tmp_path / f"{n}.tif", pixels, mpp=0.25) for n, pixels in enumerate([field, changed])]
    plain, other = (row for _, row in analyze(slides, tmp_path / "out").table.iterrows())
    assert other.n_cells == pytest.approx(plain.n_cells, rel=0.05)
    assert other.cellularity == pytest.approx(plain.cellularity, abs=0.03)
    assert other.n_megakaryocytes == plain.n_megakaryocytes == 4


def test_both_slides_with_automatic_rois_in_under_2_gb(tmp_path):
    slides = [shared(f"data/slides/{name}.tif") for name in ("bone-and-fat-20x", "fatty-core-40x")]
    command = [sys.executable, "-m", "trephine", "analyze", *slides, "--out", tmp_path]
    # A child inherits its parent's peak, so a small process in between does the measuring.
    measuring = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=2); "
    measuring += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    peak = int(subprocess.check_output([sys.executable, "-c", measuring, *command]))
    assert peak * (1 if sys.platform == "darwin" else 1024) < 2e9
    femur, core = (row for _, row in read_table(tmp_path / "slides.csv").iterrows())
    assert femur.roi_source == core.roi_source == "detected tissue"
    assert (femur.roi_area_mm2, core.roi_area_mm2) == pytest.approx((23, 7), rel=0.08)
    assert femur.mk_per_mm2 <= 0.2
    assert femur.cellularity < 0.15
    assert 0.09 < femur.bone_share < 0.14
    assert core.bone_share < 0.005
    assert any(
        mk.geometry.bounds[0] < 9811 < mk.geometry.bounds[2] for mk in found(tmp_path / core.slide, "Megakaryocyte")
    )
