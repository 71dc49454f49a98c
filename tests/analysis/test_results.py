import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from browser import opened
from marrow import area, record, section, snapshot, write_slide
from support import trephine
from trephine.api import Settings, TrephineError, analyze, load_settings
from trephine.objects.geojson import write_features
from trephine.results.folder import open_results
from trephine.tables import read_table
from trephine_models.cmlcgan.weights import SHIPPED


def slides(folder, count):
    return [write_slide(folder / f"s{seed}.tif", section(384, seed).pixels) for seed in range(count)]


def test_rows_are_kept_and_a_name_stays_with_its_slide(tmp_path):
    out = tmp_path / "out"
    first, second = (write_slide(tmp_path / f"case{n}/HE.tif", section(384, n).pixels) for n in (0, 1))
    cells = analyze(first, out).table.n_cells[0]
    table = analyze([second, shutil.copy(first, tmp_path / "copy.tif")], out).table
    assert list(table.slide) == ["HE", "HE-2", "copy"]
    assert table.n_cells[0] == table.n_cells[2] == cells != table.n_cells[1]

    moved = first.parent.rename(tmp_path / "archive") / first.name
    write_slide(first, section(384, 2).pixels)
    outcome = analyze([first, second, moved], out)
    assert outcome.done == ["HE-3", "HE-2", "HE"]
    assert outcome.table.n_cells[0] == cells


def test_a_slide_is_skipped_only_while_nothing_has_changed(tmp_path):
    slide, out = write_slide(tmp_path / "a.tif", annotations=[area((0, 0, 300, 300))]), tmp_path / "out"

    def analysed(**options):
        tiles = []
        assert analyze(slide, out, progress=lambda *step: tiles.append(step), **options).done == ["a"]
        return bool(tiles)

    assert [analysed(), analysed(), analysed(overwrite=True), analysed(mpp=0.45), analysed()] == [1, 0, 1, 1, 1]
    assert [analysed(settings=Settings(cell_expansion_um=3)), analysed(), analysed()] == [1, 1, 0]
    write_features(tmp_path / "a.geojson", [area((0, 0, 300, 301))])
    assert [analysed(), analysed()] == [1, 0]
    (out / "a/report.html").unlink()
    assert analysed()


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_leaves_whole_files_and_the_next_completes(tmp_path, stop):
    inputs, out = slides(tmp_path / "in", 4), tmp_path / "out"
    expected = list(analyze(inputs, tmp_path / "unbroken").table.n_cells)
    for number, delay in enumerate((0.02, 0.11), 1):
        command = [sys.executable, "-m", "trephine", "analyze", tmp_path / "in", "--out", out]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            next(line for line in process.stderr if f"Slide s{number}" in line)
            time.sleep(delay)
            process.send_signal(stop)
            assert "Traceback" not in process.stderr.read()
        assert all(file.read_bytes().endswith(b"]}\n") for file in out.glob("[!.]*/detections.geojson"))
    assert list(analyze(inputs, out).table.n_cells) == expected
    assert sorted(path.name for path in out.glob(".*/")) == []


def test_a_kill_between_any_two_renames_is_made_good(tmp_path, monkeypatch):
    slide, out, replace = write_slide(tmp_path / "a.tif"), tmp_path / "out", Path.replace
    analyze(slide, out)
    kept = []
    for moves in range(1, 7):
        left = iter(range(moves))
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(
                Path, "replace", lambda a, b, left=left: sys.exit() if next(left, None) is None else replace(a, b)
            )
            analyze(slide, out, settings=Settings(cell_expansion_um=moves % 6 or 0.5))
        with open_results(out) as results:
            assert not results.is_edited("a")
            kept.append(results.records["a"].settings["cell_expansion_um"])
    assert kept == [7, 7, 3, 4, 5, 0.5]


def test_a_full_disk_leaves_earlier_results_whole(tmp_path):
    slide, out = write_slide(tmp_path / "a.tif"), tmp_path / "out"
    analyze(slide, out)
    before = snapshot(out / "a")

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))

    assert (
        "File too large"
        in trephine("analyze", slide, "--out", out, "--overwrite", status=1, preexec_fn=small_disk).stderr
    )
    assert snapshot(out / "a") == before
    assert "the last run failed" in read_table(out / "slides.csv").warnings[0]
    assert analyze(slide, out).table.warnings[0] == ""


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: os.truncate(path, 5000)])
def test_a_slide_that_vanishes_or_is_cut_short_in_a_run_fails_alone(tmp_path, harm):
    inputs = slides(tmp_path, 3)
    whole = inputs[1].read_bytes()
    outcome = analyze(inputs, tmp_path / "out", progress=lambda task, *_: task == "Slide s1" and harm(inputs[1]))
    assert list(outcome.table.status) == ["ok", "failed", "ok"]
    assert "s1.tif" in outcome.failed["s1"]
    inputs[1].write_bytes(whole)
    assert list(analyze(inputs, tmp_path / "out").table.status) == ["ok"] * 3


def test_folders_that_cannot_be_used(tmp_path):
    slide = write_slide(tmp_path / "a.tif")
    with open_results(tmp_path / "busy"):
        assert "another run" in trephine("analyze", slide, "--out", tmp_path / "busy", status=1).stderr
    (tmp_path / "slides.csv").write_text("mine")
    for out, cause in (tmp_path, "Choose another folder"), (slide / "out", "cannot be written"):
        with pytest.raises(TrephineError, match=cause):
            analyze(slide, out)
    assert (tmp_path / "slides.csv").read_text() == "mine"


def test_a_read_only_folder_is_named(tmp_path):
    slide, out = write_slide(tmp_path / "a.tif"), tmp_path / "out"
    out.mkdir(mode=0o555)
    # Root writes anywhere unless it gives up that right.
    drop = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if drop and not shutil.which("setpriv"):
        pytest.skip("running as root, without setpriv")
    command = [*drop, sys.executable, "-m", "trephine", "analyze", slide, "--out", out]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (
        1,
        f"Error: {out}: results cannot be written there (Permission denied).\n",
    )


@pytest.mark.parametrize("damage", [lambda b: b[:5000], lambda b: b[:-9] + b"123456789", lambda b: b"text"])
def test_damaged_weights_are_named(tmp_path, damage):
    (tmp_path / "w.safetensors").write_bytes(damage(SHIPPED.read_bytes()))
    done = trephine("analyze", "a.tif", "--out", tmp_path / "out", "--model", tmp_path / "w.safetensors", status=1)
    assert "w.safetensors" in done.stderr
    assert "damaged" in done.stderr


def test_wrong_usage_exits_2(tmp_path):
    for wrong in ["--mpp", "0"], ["--method", "magic"], ["--remap", "x"]:
        trephine("analyze", "a.tif", "--out", tmp_path, *wrong, status=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cell_expansion = 4", "nearest is 'cell_expansion_um'"),
        ("tile_um = -1", "tile_um"),
        ("tile_um = 1,5", "line 1"),
    ],
)
def test_settings_files(tmp_path, text, cause):
    file = tmp_path / "s.toml"
    file.write_bytes(b'\xef\xbb\xbf# mine\r\nCell_Expansion_um = 4\r\nmk_min_confidence = "0.5"\r\n')
    assert load_settings(file) == Settings(cell_expansion_um=4, mk_min_confidence=0.5)
    file.write_text(text)
    with pytest.raises(TrephineError, match=f"s.toml.*{cause}"):
        load_settings(file)


def test_reports_in_a_browser_keep_names_as_text_and_hold_no_scanner_metadata(tmp_path):
    name, out = "=1+1 <img src=x> \"é'#%", tmp_path / "out"
    rois = [area((0, 0, 512, 250), name="<script>a</script>"), area((0, 250, 512, 512), name="@b")]
    row = analyze(write_slide(tmp_path / f"{name}.tif", annotations=rois, description="Jane Roe"), out).table.iloc[0]
    assert (out / "slides.csv").read_text().splitlines()[1].startswith("\"'=1+1")
    assert list(read_table(out / "slides.csv").slide) == [name]
    assert list(read_table(out / "rois.csv").roi) == ["<script>a</script>", "@b"]
    assert not [file for file, content in snapshot(out).items() if b"Jane" in content]
    assert str(tmp_path) not in (out / name / "run.json").read_text() + (out / name / "report.html").read_text()
    assert {"format_version", "software_version", "settings", "model_hash", "device", "timings_s"} <= set(
        record(out / name)
    )
    with opened(out / "index.html") as page:
        page.check()
        assert page.rows("table")[1][0] == name
        assert page.evaluate("document.links[0].href").endswith("%23%25/report.html")
    with opened(out / name / "report.html") as page:
        page.check()
        assert page.text("h1") == name
        assert f"{row.cellularity:.0%}" in page.text(".tiles")
        assert page.evaluate("document.querySelectorAll('.gallery img').length") == row.n_megakaryocytes > 0
        assert "never been tested on MPN" in page.text()


def test_a_dask_cluster_gives_the_same_results_though_a_worker_is_killed(tmp_path):
    inputs = slides(tmp_path / "in", 5)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    dask, quiet = [sys.executable, "-m", "dask"], {"stderr": subprocess.DEVNULL, "cwd": tmp_path}
    scheduler = ["scheduler", "--host", address, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
    worker += ["--dashboard-address", "127.0.0.1:0"]
    processes = [subprocess.Popen(dask + part, **quiet) for part in (scheduler, worker, worker)]
    try:
        from dask.distributed import Client

        with Client(address, timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        outcome = analyze(
            inputs,
            tmp_path / "out",
            scheduler=address,
            progress=lambda task, done, _: task.startswith("Finished") and processes[1].kill(),
        )
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert outcome.table.equals(analyze(inputs, tmp_path / "local").table)
    assert sorted(outcome.done) == [f"s{n}" for n in range(5)]
