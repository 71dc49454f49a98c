"""Checking each part of an installation, and saying how to mend it."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from trephine.errors import QuPathError
from trephine.qupath.jvm import HOW_TO_INSTALL, installation, java, library

TIMEOUT_S = 300
_MEND_JAVA = (
    "Install QuPath again, in the build for the same processor as this Python. Unset JAVA_TOOL_OPTIONS, _JAVA_OPTIONS "
    "and PAQUO_JAVA_OPTS, and look for java_opts or jvm_path_override in a .paquo.toml."
)


@dataclass(frozen=True)
class Finding:
    part: str
    status: Literal["ok", "absent", "broken"]
    """Only QuPath may be `absent`: slide files are analysed without it."""
    detail: str
    remedy: str = ""


def diagnose() -> Iterator[Finding]:
    """Each part is tried in a process of its own, as a broken Java or native library ends the one that loads it."""
    yield _try(
        "Slide reader", _slide_reader, "Run: pip install --force-reinstall openslide-bin openslide-python imagecodecs"
    )
    yield _try("Device", _device, "Install PyTorch again, in the build for this computer, or pass --device cpu.")
    yield _try("Model", _model, "Install Trephine and OpenVINO again; the weights come with Trephine.")
    try:
        yield Finding("QuPath", "ok", installation())
    except QuPathError:
        yield Finding("QuPath", "absent", "not found, so projects and --method watershed will not work", HOW_TO_INSTALL)
    else:
        yield _try("Java", _java, _MEND_JAVA)


def _try(part: str, probe: Callable[[], str], remedy: str) -> Finding:
    code = f"import {__name__} as doctor; print(doctor.{probe.__name__}())"
    try:
        done = subprocess.run(
            [sys.executable, "-X", "utf8", "-c", code],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_S,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Finding(part, "broken", f"no answer in {TIMEOUT_S} s", remedy)
    if done.returncode == 0:
        return Finding(part, "ok", done.stdout.splitlines()[-1])
    lines = [line for line in (done.stdout + done.stderr).splitlines() if line.strip()]
    # Python's errors end with their cause, and Java's begin with it.
    said = lines[-1].partition(": ")[2] if "Traceback" in done.stderr else " ".join(lines[:3])
    return Finding(
        part, "broken", said.replace(HOW_TO_INSTALL, "").strip() or f"ended with status {done.returncode}", remedy
    )


def _slide_reader() -> str:
    import numpy as np
    import openslide
    import tifffile

    from trephine.slides.open import open_slide

    with TemporaryDirectory() as folder:
        path, pink = Path(folder, "probe.tif"), np.full((256, 256, 3), (230, 180, 210), np.uint8)
        tifffile.imwrite(path, pink, tile=(256, 256), compression="jpeg")
        with open_slide(path) as slide, openslide.OpenSlide(path) as other:
            slide.read((0, 0, 256, 256), (64, 64))
            other.read_region((0, 0), 0, (64, 64))
    return f"OpenSlide {openslide.__library_version__}, tifffile {tifffile.__version__}"


def _device() -> str:
    import torch

    from trephine_models.cmlcgan.device import choose_device

    device = choose_device("auto")
    torch.ones(8, 8, device=device).sum().item()
    return f"{device}, PyTorch {torch.__version__}"


def _model() -> str:
    import numpy as np

    from trephine_models.cmlcgan.inference import Network
    from trephine_models.cmlcgan.weights import load_weights

    weights = load_weights()
    Network.load(weights).predict(np.zeros((64, 64, 3), np.uint8))
    return f"shipped weights {weights.hash}"


def _java() -> str:
    library("Analysis")
    version, groovy = (
        java("java.lang.System").getProperty("java.version"),
        java("groovy.lang.GroovySystem").getVersion(),
    )
    return f"{version} runs QuPath {java('qupath.lib.common.GeneralTools').getVersion()} and Groovy {groovy}"
