"""Weights files: safetensors, with the preset, pixel size and classes in their header."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from trephine_models.cmlcgan.architecture import generator_steps
from trephine_models.cmlcgan.presets import MAPS, Preset
from trephine_models.errors import ModelError

FORMAT_VERSION = 2
"""Version 1 has no `standard_colour` in its preset, which is then false."""
SHIPPED = Path(__file__).with_name("marrow.safetensors")
MAX_BYTES = 2**30


@dataclass(frozen=True)
class Weights:
    preset: Preset
    tensors: dict[str, NDArray[np.float32]]
    maps_taught: tuple[str, ...]
    """The maps that training had labels for. The others are never used."""

    @cached_property
    def hash(self) -> str:
        preset = {name: value for name, value in asdict(self.preset).items() if name != "standard_colour" or value}
        digest = hashlib.sha256(json.dumps([preset, self.maps_taught], sort_keys=True).encode())
        for name in sorted(self.tensors):
            digest.update(name.encode() + self.tensors[name].tobytes())
        return digest.hexdigest()[:16]

    def to_bytes(self) -> bytes:
        header = {
            "format_version": FORMAT_VERSION,
            "preset": asdict(self.preset),
            "maps_taught": self.maps_taught,
            "hash": self.hash,
        }
        return safetensors.numpy.save(self.tensors, {"trephine": json.dumps(header)})


def load_weights(path: Path | None = None) -> Weights:
    """Read a weights file; by default the shipped one."""
    path = path or SHIPPED
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"{path}: a weights file may not exceed {MAX_BYTES >> 20} MiB.")
        with safetensors.safe_open(path, "numpy") as stored:
            header = json.loads(stored.metadata()["trephine"])
            if header["format_version"] > FORMAT_VERSION:
                raise ModelError(f"{path}: these weights were made by a newer Trephine. Upgrade to use them.")
            tensors = stored.keys()
            preset = msgspec.convert(header["preset"], Preset)
            weights = Weights(preset, {name: stored.get_tensor(name) for name in tensors}, tuple(header["maps_taught"]))
        intact = weights.hash == header["hash"] and set(preset.maps) <= set(MAPS)
        intact &= all(f"{step.name}.0.weight" in tensors for step in generator_steps(preset) if step.kernel > 1)
    except OSError as error:
        raise ModelError(f"{path}: the weights file cannot be read ({error.strerror or error}).") from error
    except (safetensors.SafetensorError, msgspec.ValidationError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"{path}: not a Trephine weights file, or a damaged one ({error}).") from error
    if not intact:
        raise ModelError(f"{path}: the weights file is damaged: it does not match its checksum. Copy it again.")
    return weights
