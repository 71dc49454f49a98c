"""Choosing where the network runs."""

import ctypes
import platform
import sys

from trephine_models.errors import ModelError

DEVICES = ("auto", "cpu", "cuda", "mps")


def choose_device(wanted: str = "auto") -> str:
    """`cuda`, `mps` or `cpu`: the one asked for, or for `auto` the first of them that is there."""
    if wanted not in DEVICES:
        raise ModelError(f"There is no device '{wanted}'. Choose one of: {', '.join(DEVICES)}.")
    if wanted == "cpu" or (wanted == "auto" and not _may_have_gpu()):
        return "cpu"
    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if wanted == "auto":
        return next((name for name, there in present.items() if there), "cpu")
    if not present[wanted]:
        raise ModelError(f"PyTorch finds no {wanted} device on this computer. Use --device cpu.")
    return wanted


def uses_integers(device: str, *, float32: bool) -> bool:
    """Whether the network runs in 8-bit integers, for which OpenVINO has fast convolutions on x86 alone."""
    return device == "cpu" and not float32 and platform.machine().lower() in ("x86_64", "amd64")


def _may_have_gpu() -> bool:
    # Importing PyTorch only to ask would take longer than analysing a field.
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False
