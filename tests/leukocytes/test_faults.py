"""A count that is killed, interrupted or out of disk: earlier results stay whole, and the next run completes."""

import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from leukocytes.smears import drawn_smear, save
from marrow import snapshot
from support import trephine
from trephine.errors import InputError
from trephine.leukocytes import batch
from trephine.leukocytes.api import classify_leukocytes
from trephine.leukocytes.image import count_image
from trephine.objects.geojson import read_features
from trephine.tables import read_table

EAGER = """
from trephine.cli import console, main
from trephine.leukocytes import batch
batch.SECONDS_BETWEEN_SAVES = console.SECONDS_BETWEEN_LINES = 0
batch.WORK_PER_SAVE, batch.CROPS_PER_WORKER = 0.2, 1
main.main()
"""
"""The command as it behaves on thousands of images: it saves on the way, and starts workers."""


def crops(folder, count):
    return [save(folder / f"c{n:02}.png", drawn_smear((200, 200), [(90 + n, 100)])) for n in range(count)]


def visible(out):
    return {name: content for name, content in snapshot(out).items() if not name.startswith(".")}


def hidden(out):
    return [path.name for path in out.rglob(".*") if path.name != ".lock"]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    inputs = crops(folder, 26)
    classify_leukocytes(inputs, folder / "out", cropped=True)
    return inputs, visible(folder / "out")


def test_workers_give_the_same_files(tmp_path, monkeypatch, unbroken):
    inputs, expected = unbroken
    monkeypatch.setattr(batch, "CROPS_PER_WORKER", 1)
    monkeypatch.setattr(batch, "count_image", None)  # Only a worker, which imports its own, can count now.
    classify_leukocytes(inputs, tmp_path, cropped=True, workers=2)
    assert visible(tmp_path) == expected


@pytest.mark.parametrize(("stop", "workers"), [(signal.SIGKILL, 1), (signal.SIGKILL, 2), (signal.SIGINT, 2)])
def test_a_stopped_run_leaves_whole_files_and_the_next_completes(tmp_path, unbroken, stop, workers):
    inputs, expected = unbroken
    classify_leukocytes(inputs[:3], tmp_path, cropped=True)
    command = [sys.executable, "-c", EAGER, "leukocytes", "classify", *inputs, "--cropped", "--out", tmp_path]
    moments = random.Random(stop + workers)
    for image in 0, moments.randrange(5, 12):
        before = (tmp_path / "cells.csv").read_bytes()
        with subprocess.Popen(
            [*command, f"--workers={workers}"], stderr=subprocess.PIPE, text=True, start_new_session=True
        ) as process:
            next(line for line in process.stderr if line.startswith(f"[{image}/"))
            time.sleep(moments.uniform(0, 0.1))
            # Ctrl-C goes to the workers too, and a kill only to the command.
            (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
            # The pipe closes only once every worker has gone.
            said = process.communicate(timeout=120)[1]
        assert stop == signal.SIGKILL or "Traceback" not in said
        cells = (tmp_path / "cells.csv").read_bytes()
        assert cells.startswith(before) and expected["cells.csv"].startswith(cells) and cells.endswith(b"\n")
        assert all(content == expected[name] for name, content in visible(tmp_path).items() if "geojson" in name)
        assert (tmp_path / "report.html").read_text().rstrip().endswith("</html>")
    classify_leukocytes(inputs, tmp_path, cropped=True)
    assert (visible(tmp_path), hidden(tmp_path)) == (expected, [])


def test_a_long_run_is_saved_on_the_way(tmp_path, monkeypatch):
    monkeypatch.setattr(batch, "SECONDS_BETWEEN_SAVES", -1)
    monkeypatch.setattr(batch, "WORK_PER_SAVE", -1)
    with pytest.raises(SystemExit):
        classify_leukocytes(
            crops(tmp_path, 3), tmp_path / "out", cropped=True, progress=lambda _, done, total: done == 2 and sys.exit()
        )
    assert read_table(tmp_path / "out/cells.csv")["slide"].tolist() == ["c00", "c01"]


def test_a_kill_between_any_two_renames_mixes_no_networks_and_loses_no_edit(tmp_path, monkeypatch):
    inputs, replace, states = crops(tmp_path, 2), Path.replace, {}
    for network in "extended", "leukoA":
        classify_leukocytes(inputs, tmp_path / network, cropped=True, network=network)
        states[network] = visible(tmp_path / network)
    states["extended"]["c00/detections.geojson"] = b"edited"
    (tmp_path / "extended/c00/detections.geojson").write_bytes(b"edited")
    found = []
    for moves in range(17):
        out, left = shutil.copytree(tmp_path / "extended", tmp_path / f"out{moves}"), iter(range(moves))
        with monkeypatch.context() as patch, suppress(SystemExit):
            patch.setattr(
                Path, "replace", lambda a, b, left=left: sys.exit() if next(left, None) is None else replace(a, b)
            )
            classify_leukocytes(inputs, out, cropped=True, network="leukoA")
        with pytest.raises(InputError, match="another model or network"):
            classify_leukocytes(inputs[0], out, cropped=True, network="leukoB")
        files = visible(out)
        backups = [files.pop(name) for name in list(files) if "replaced" in name]
        (state,) = (network for network, expected in states.items() if files == expected)
        assert backups == [b"edited"] * (state == "leukoA")
        found.append(state)
    assert found == sorted(found) and set(found) == set(states)


@pytest.mark.parametrize("room", [300, 6000], ids=["for nothing", "for all but the report"])
def test_a_full_disk_leaves_earlier_results_whole(tmp_path, room):
    inputs, out = crops(tmp_path, 3), tmp_path / "out"
    classify_leukocytes(inputs[:2], out, cropped=True)
    before = visible(out)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    done = trephine("leukocytes", "classify", *inputs, "--cropped", "--out", out, status=1, preexec_fn=small_disk)
    assert f"{out}: results cannot be written there (File too large)" in done.stderr
    assert (visible(out), hidden(out)) == (before, [])
    assert classify_leukocytes(inputs, out, cropped=True).images["status"].tolist() == ["ok"] * 3


def test_another_network_replaces_all_of_a_count_or_none(tmp_path):
    def interrupt(task, done, total):
        if done == 1:
            raise KeyboardInterrupt

    inputs, out = crops(tmp_path, 2), tmp_path / "out"
    classify_leukocytes(inputs, out, cropped=True)
    before = visible(out)
    with pytest.raises(KeyboardInterrupt):
        classify_leukocytes(inputs, out, cropped=True, network="leukoA", progress=interrupt)
    inputs[1].unlink()
    with pytest.raises(InputError, match=r"was left as it is.*c01\.png"):
        classify_leukocytes(inputs, out, cropped=True, network="leukoA")
    assert visible(out) == before


def test_an_unforeseen_error_fails_one_image_which_keeps_its_cells(tmp_path, monkeypatch):
    inputs, out = crops(tmp_path, 2), tmp_path / "out"
    classify_leukocytes(inputs[0], out, cropped=True)
    monkeypatch.setattr(batch, "count_image", lambda *job: 1 / 0 if job[1] == "c00" else count_image(*job))
    count = classify_leukocytes(inputs, out, cropped=True)
    assert count.failed == {"c00": f"{inputs[0]}: failed with ZeroDivisionError: division by zero"}
    assert count.cells["slide"].tolist() == ["c00", "c01"]
    assert len(list(read_features(out / "c00/detections.geojson"))) == 1


def test_rows_that_have_gone_from_cells_csv_are_noted(tmp_path):
    inputs, out = crops(tmp_path, 2), tmp_path / "out"
    classify_leukocytes(inputs[0], out, cropped=True)
    (out / "cells.csv").unlink()
    assert "rows of 1 earlier images, such as c00" in classify_leukocytes(inputs[1], out, cropped=True).notes[-1]
    assert not any("earlier images" in note for note in classify_leukocytes(inputs[0], out, cropped=True).notes)
