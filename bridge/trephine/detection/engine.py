"""A model made ready to run, once for any number of slides."""

import math
import os
from concurrent.futures import ThreadPoolExecutor

from trephine_models.cmlcgan.device import choose_device, uses_integers
from trephine_models.cmlcgan.inference import Network
from trephine_models.cmlcgan.weights import Weights

MAX_THREADS = {"cpu": 3, "cuda": 12, "mps": 4}
"""Each holds a tile in memory; on the CPU, the network's inner maps too. Further cores help with each tile."""
MAX_FLOAT_TILE_UM, MAX_PLAIN_TILE_UM = 768, 192
"""Floats take four times the memory of integers, and a network without a stem keeps far more for each µm²."""


class Engine:
    def __init__(self, weights: Weights, device: str = "auto", *, float32: bool = False) -> None:
        self.weights, self.device = weights, choose_device(device)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.threads = min(cores, MAX_THREADS[self.device])
        self.largest_tile_um = math.inf if uses_integers(self.device, float32=float32) else MAX_FLOAT_TILE_UM
        if not weights.preset.stem:
            self.largest_tile_um = MAX_PLAIN_TILE_UM
        loader = ThreadPoolExecutor(1)
        self._load = loader.submit(
            Network.load, weights, self.device, callers=self.threads, cores=cores, float32=float32
        )
        loader.shutdown(wait=False)

    @property
    def network(self) -> Network:
        """Waits for it. It loads while the caller opens a slide and reads the first tiles."""
        return self._load.result()

    @property
    def failed(self) -> bool:
        return self._load.done() and self._load.exception() is not None


_latest: dict[tuple[str, str, bool], Engine] = {}


def engine_for(weights: Weights, device: str, *, float32: bool) -> Engine:
    """The engine that this process used last, if it is the same and its network has not failed to load."""
    key = weights.hash, device, float32
    engine = _latest.get(key)
    if engine is None or engine.failed:
        engine = Engine(weights, device, float32=float32)
    _latest.clear()
    _latest[key] = engine
    return engine
