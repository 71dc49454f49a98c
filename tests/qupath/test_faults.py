import os
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from qupath.projects import (
    TISSUE,
    cells,
    discs,
    entry_of,
    in_qupath,
    make_project,
    objects_in,
    snapshot,
    write_back,
    write_slide,
)
from trephine.errors import QuPathError
from trephine.objects.geojson import write_features
from trephine.qupath.run import run_script
from trephine.workspaces.entry import WriteBack
from trephine.workspaces.project import open_project

WRITER = """
import resource, sys
from pathlib import Path
from qupath.projects import entry_of
from trephine.errors import QuPathError
from trephine.workspaces.entry import WriteBack

project, *files = map(Path, sys.argv[1:])
def write(file):
    entry_of(project).write_back(WriteBack(file, [], project.with_name("backup.geojson")))

write(files[0])
resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, -1))
try:
    write(files[1])
except QuPathError as error:
    print(error, flush=True)
input()
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
try:
    while True:
        write(files[1])
except KeyboardInterrupt:
    print("interrupted", flush=True)
input()
while True:
    for file in files:
        write(file)
"""


def data_file(project):
    return project.parent / "data" / "1" / "data.qpdata"


def partial_files(project):
    return list(data_file(project).parent.glob("*.partial"))


@contextmanager
def paused(process):
    """What is on disk meanwhile is what a kill at this moment would leave."""
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def wait_until_writing(process, project):
    while not partial_files(project):
        assert process.poll() is None
        time.sleep(0.002)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")
def test_a_full_disk_ctrl_c_and_kills_leave_the_data_whole(project, tmp_path):
    few, many = tmp_path / "few.geojson", tmp_path / "many.geojson"
    write_features(few, cells(10))
    write_features(many, cells(1500))
    count = lambda: in_qupath(project, "getCellObjects().size()", save=False)  # noqa: E731
    command, pipes = (
        [sys.executable, "-c", WRITER, project, few, many],
        dict.fromkeys(("stdin", "stdout"), subprocess.PIPE),
    )
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], text=True, bufsize=1, **pipes) as writer:
        try:
            assert "data.qpdata: cannot be written" in writer.stdout.readline()
            assert (count(), partial_files(project)) == (10, [])

            writer.stdin.write("\n")
            wait_until_writing(writer, project)
            writer.send_signal(signal.SIGINT)
            assert writer.stdout.readline() == "interrupted\n"
            assert count() in (10, 1500)
            assert partial_files(project) == []

            writer.stdin.write("\n")
            moments = random.Random(0)
            for _ in range(8):
                wait_until_writing(writer, project)
                time.sleep(moments.uniform(0, 0.1))
                with paused(writer):
                    assert count() in (10, 1500)
            while writer.returncode is None:
                with paused(writer):
                    if partial_files(project):
                        writer.kill()
                        writer.wait()
                time.sleep(0.01)
        finally:
            writer.kill()
    assert count() in (10, 1500)
    write_back(entry_of(project), cells(7))
    assert (count(), partial_files(project)) == (7, [])


@pytest.mark.parametrize("other", ["QuPath", "another run"])
def test_data_saved_during_the_analysis_is_not_overwritten(project, other):
    entry = entry_of(project)
    entry.annotations()
    if other == "QuPath":
        in_qupath(project, "getAnnotationObjects()[0].name = 'Renamed'")
    else:
        write_back(entry_of(project), cells(2))
    before = snapshot(project.parent)
    with pytest.raises(QuPathError, match="saved by QuPath or another run"):
        write_back(entry, cells(5))
    assert snapshot(project.parent) == before


def test_data_saved_between_reading_and_saving_is_not_overwritten(project):
    entry = entry_of(project)
    with entry.image_data() as data:
        in_qupath(project, "getAnnotationObjects()[0].name = 'Renamed'")
        with pytest.raises(QuPathError, match="saved by QuPath or another run"):
            entry.save(data)
    assert objects_in(project)[0]["properties"]["name"] == "Renamed"


def test_objects_that_cannot_be_read_change_nothing(project, tmp_path):
    write_back(entry_of(project), cells(3))
    before, cut = snapshot(project.parent), tmp_path / "cut.geojson"
    write_features(cut, cells(50))
    cut.write_bytes(cut.read_bytes()[:-500])
    with pytest.raises(QuPathError, match=r"cut\.geojson cannot be read"):
        entry_of(project).write_back(WriteBack(cut, [], tmp_path / "backup.geojson"))
    assert snapshot(project.parent) == before


def test_edited_objects_stay_if_their_backup_cannot_be_written(project, tmp_path):
    write_back(entry_of(project), cells(3))
    in_qupath(project, "getCellObjects()[0].name = 'Blast?'")
    before, objects = snapshot(project.parent), project.parent.with_name("objects.geojson")
    with pytest.raises(QuPathError, match=r"objects\.geojson"):
        entry_of(project).write_back(WriteBack(objects, [], objects / "backup.geojson", overwrite=True))
    assert snapshot(project.parent) == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_read_only_project_is_named_with_the_way_out(project, tmp_path):
    # Root writes to any folder, until it gives up that right.
    as_anybody = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    command = [*as_anybody, sys.executable, "-m", "trephine", "analyze", project, "--out", tmp_path / "results"]
    folder, before = data_file(project).parent, snapshot(project.parent)
    folder.chmod(0o555)
    try:
        refused = subprocess.run(command, capture_output=True, text=True, check=False)
        subprocess.run([*command, "--no-write-back"], check=True)
    finally:
        folder.chmod(0o755)
    assert refused.returncode == 1
    assert re.search(r"cannot be written .*--no-write-back", refused.stderr)
    assert snapshot(project.parent) == before


def test_a_slide_that_is_cut_short_fails_the_script_and_keeps_the_objects(qupath, tmp_path):
    slide = write_slide(tmp_path / "core.tif", discs(), annotations=[TISSUE])
    project = make_project(tmp_path / "project", slide)
    write_back(entry_of(project), cells(3))
    slide.write_bytes(slide.read_bytes()[:200_000])
    before = snapshot(project.parent)
    assert "core.tif" in run_script(project, "cellularity")[0].error
    assert snapshot(project.parent) == before


@pytest.mark.parametrize("damage", ["truncated", "left mid-save"])
def test_damaged_data_is_not_taken_for_an_empty_image(project, damage):
    if damage == "truncated":
        data_file(project).write_bytes(data_file(project).read_bytes()[:-900])
    else:
        data_file(project).rename(data_file(project).with_suffix(".qpdata.bkp"))
    before = snapshot(project.parent)
    with pytest.raises(QuPathError, match=r"data\.qpdata: .*Open the image in QuPath"):
        write_back(entry_of(project), cells(1), [])
    assert snapshot(project.parent) == before


def test_a_damaged_or_doubtful_project_is_named(project):
    project.write_text(project.read_text()[:200])
    with pytest.raises(QuPathError, match=r"project\.qpproj: cannot be read"), open_project(project, write=False):
        pass
    project.with_name("other.qpproj").touch()
    with pytest.raises(QuPathError, match="several projects"), open_project(project.parent, write=False):
        pass
