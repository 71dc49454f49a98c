import ast
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from marrow import write_slide
from support import trephine
from trephine.measurements.megakaryocytes import NAMES
from trephine.settings import Settings
from trephine.tables import read_table
from trephine_models.morphometry.columns import BOOKKEEPING, COLUMNS

ROOT = Path(__file__).parents[1]

# Runs the command, and then lists the modules that it loaded and the sockets that it used.
WATCHED = """
import json, sys
sockets = []
network = "socket.connect", "socket.getaddrinfo", "socket.sendto"
sys.addaudithook(lambda event, _: event in network and sockets.append(event))
from trephine.cli.main import main
try:
    main()
except SystemExit as stop:
    print(json.dumps({"status": stop.code, "modules": list(sys.modules), "sockets": sockets}))
"""


def watched(*arguments, **options):
    lines = subprocess.check_output([sys.executable, "-c", WATCHED, *arguments], text=True, **options).splitlines()
    seen = json.loads(lines[-1])
    assert (seen["status"], seen["sockets"]) == (0, [])
    return "\n".join(lines[:-1]), set(seen["modules"])


def imports(file):
    nodes = list(ast.walk(ast.parse(file.read_text(encoding="utf-8"))))
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return {name.split(".")[0] for name in names}


def test_the_import_rules():
    outside = {"trephine", "paquo", "jpype", "shapely", "openslide", "tifffile"}
    assert [file for file in (ROOT / "models").rglob("*.py") if imports(file) & outside] == []
    assert [file.name for file in (ROOT / "bridge").rglob("*.py") if imports(file) & {"paquo", "jpype"}] == ["jvm.py"]
    assert [
        file for part in ("bridge", "models") for file in (ROOT / part).rglob("*.py") if "pickle" in imports(file)
    ] == []


def test_help_loads_nothing_heavy():
    text, modules = watched("--help")
    assert "analyze" in text
    assert modules & {"torch", "numpy", "jpype", "paquo", "pandas"} == set()


def test_an_analysis_on_the_cpu_needs_no_torch_no_java_and_no_telemetry(tmp_path):
    _, modules = watched("analyze", write_slide(tmp_path / "a.tif"), "--out", tmp_path / "out", "--device", "cpu")
    assert "openvino" in modules
    assert modules & {"torch", "jpype", "paquo", "openvino_telemetry", "matplotlib"} == set()


def test_the_wheel_holds_everything_and_runs_the_demo_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        names = wheel.namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"trephine", "trephine_models"}
    assert sum(name.endswith(".groovy") for name in names) == len(list(ROOT.glob("qupath_scripts/**/*.groovy")))

    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    used = subprocess.check_output([sys.executable, "-c", "import trephine_models as m; print(m.__file__)"], **options)
    assert str(tmp_path).encode() in used
    text, modules = watched("demo", **options)
    assert "simulated" in text
    assert "jpype" not in modules
    assert "simulated" in Path(text.split()[-1]).read_text(encoding="utf-8")
    assert set(read_table(tmp_path / "trephine-demo/results/slides.csv").status) == {"ok"}
    assert json.loads((tmp_path / "trephine-demo/cohort/metrics.json").read_text())["auc"] > 0.85


def test_the_manual_defines_every_column_and_setting():
    outputs, settings = ((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("outputs.md", "settings.md"))
    assert [name for name, column in COLUMNS.items() if f"| `{name}` | {column.meaning} |" not in outputs] == []
    assert [name for name in (*BOOKKEEPING, *NAMES.values()) if f"`{name}`" not in outputs] == []
    stated = {name: json.loads(value) for name, value in re.findall(r"^\| `(\w+)` \| (\S+) \|", settings, re.MULTILINE)}
    assert stated == Settings().as_dict()


def test_the_python_examples_run(tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.DOTALL)
    assert len(examples) >= 4
    printed = subprocess.check_output([sys.executable, "-c", "\n".join(examples)], cwd=tmp_path, text=True)
    assert "simulated-01" in printed
    assert (tmp_path / "cohort/report.html").exists()


@pytest.mark.parametrize("command", ["analyze", "measure", "evaluate", "leukocytes classify"])
def test_a_pixel_size_of_zero_is_wrong_usage_and_not_the_slides_own(tmp_path, command):
    arguments = write_slide(tmp_path / "a.tif"), "--out", tmp_path / "out", "--mpp", "0"
    assert "must be above 0" in trephine(*command.split(), *arguments, status=2).stderr
