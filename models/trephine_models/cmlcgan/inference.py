"""From pixels to maps, on whichever device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from trephine_models.cmlcgan.device import uses_integers
from trephine_models.cmlcgan.presets import Preset
from trephine_models.cmlcgan.quantising import with_rounded_kernels
from trephine_models.cmlcgan.weights import Weights
from trephine_models.stains import Rgb

Maps = dict[str, NDArray[np.uint8]]
"""Probabilities from 0 to 255, by the map's name."""

PLAUSIBLE, LIKELY = 64, 128


@dataclass(frozen=True)
class Network:
    preset: Preset
    maps_taught: tuple[str, ...]
    run: Callable[[Rgb], Sequence[NDArray[np.uint8]]]
    """Takes an image whose sides are multiples of the preset's stride; gives each of the preset's maps."""

    @classmethod
    def load(
        cls, weights: Weights, device: str = "cpu", *, callers: int = 1, cores: int = 0, float32: bool = False
    ) -> "Network":
        """`callers` threads may predict at once. Without `float32`, it works in 8 or 16 bits where that is faster."""
        if not float32 and not uses_integers(device, float32=False):
            weights = with_rounded_kernels(weights)
        if device == "cpu":
            from trephine_models.cmlcgan.cpu_runtime import CpuRuntime

            return cls(
                weights.preset, weights.maps_taught, CpuRuntime(weights, callers=callers, cores=cores, float32=float32)
            )
        from trephine_models.cmlcgan.generator import Generator
        from trephine_models.cmlcgan.torch_runtime import TorchRuntime

        runtime = TorchRuntime(Generator.from_weights(weights), device, float32=float32)
        return cls(weights.preset, weights.maps_taught, runtime)

    def predict(self, pixels: Rgb, mirror_px: tuple[int, int, int, int] = (0, 0, 0, 0)) -> Maps:
        """The maps of `pixels`. For context, it is first continued by its mirror image: left, top, right and bottom."""
        left, top, right, bottom = mirror_px
        height, width = pixels.shape[:2]
        right += -(left + width + right) % self.preset.stride_px
        bottom += -(top + height + bottom) % self.preset.stride_px
        if left or top or right or bottom:
            pixels = np.asarray(cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_REFLECT), np.uint8)
        scale = self.preset.image_px_per_map_px
        own = slice(top // scale, -(-(top + height) // scale)), slice(left // scale, -(-(left + width) // scale))
        maps = dict(zip(self.preset.maps, self._run_in_parts(pixels), strict=True))
        return {name: np.ascontiguousarray(maps[name][own]) for name in self.maps_taught}

    def _run_in_parts(self, pixels: Rgb) -> Sequence[NDArray[np.uint8]]:
        """After running out of memory, as two overlapping halves."""
        try:
            return self.run(pixels)
        except MemoryError:
            axis, stride = int(pixels.shape[1] > pixels.shape[0]), self.preset.stride_px
            middle, overlap = pixels.shape[axis] // stride // 2 * stride, 4 * stride
            if middle <= 2 * overlap:
                raise
        scale = self.preset.image_px_per_map_px
        first = self._run_in_parts(pixels.take(range(middle + overlap), axis))
        second = self._run_in_parts(pixels.take(range(middle - overlap, pixels.shape[axis]), axis))
        kept = (
            np.split(np.array(first), [middle // scale], axis + 1)[0],
            np.split(np.array(second), [overlap // scale], axis + 1)[1],
        )
        return list(np.concatenate(kept, axis + 1))
