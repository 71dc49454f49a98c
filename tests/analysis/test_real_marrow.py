"""The shipped weights were trained on these images, so the figures are a fit, and guard against regressions."""

import json
import subprocess
import sys

import pytest

from marrow import found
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
