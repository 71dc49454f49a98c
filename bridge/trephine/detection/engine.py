"""A model made ready to run, once for any number of slides."""

import math
import os
from functools import cached_property

from trephine_models.cmlcgan.device import choose_device, uses_integers
from trephine_models.cmlcgan.inference import Network
from trephine_models.cmlcgan.weights import Weights

MAX_THREADS = {"cpu": 3, "cuda": 12, "mps": 4}
"""Each holds a tile in memory; on the CPU, the network's inner maps too. Further cores help with each tile."""
MAX_FLOAT_TILE_UM, MAX_PLAIN_TILE_UM = 768, 192
"""Floats take four times the memory of integers, and a network without a stem keeps far more for each µm²."""


class Engine:
    def __init__(self, weights: Weights, device: str = "auto", *, float32: bool = False) -> None:
        self.weights, self.device, self._float32 = weights, choose_device(device), float32
        self._cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.threads = min(self._cores, MAX_THREADS[self.device])
        self.largest_tile_um = (
            math.inf if self.device == "cpu" and uses_integers(float32=float32) else MAX_FLOAT_TILE_UM
        )
        if not weights.preset.stem:
            self.largest_tile_um = MAX_PLAIN_TILE_UM

    @cached_property
    def network(self) -> Network:
        return Network.load(self.weights, self.device, callers=self.threads, cores=self._cores, float32=self._float32)


_latest: dict[tuple[str, str, bool], Engine] = {}


def engine_for(weights: Weights, device: str, *, float32: bool) -> Engine:
    """The engine that this process used last, if it is the same."""
    key = weights.hash, device, float32
    engine = _latest.get(key) or Engine(weights, device, float32=float32)
    _latest.clear()
    _latest[key] = engine
    return engine
