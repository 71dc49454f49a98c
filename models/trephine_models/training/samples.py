"""Images with the maps that a network should draw for them."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from trephine_models.cmlcgan.presets import Preset
from trephine_models.labels import Instances, Labels
from trephine_models.stains import Floats, Rgb

CENTRE_SIGMA_UM = 1.4
BORDER_UM = 2.0


@dataclass(frozen=True)
class Sample:
    pixels: Rgb
    """At the preset's pixel size."""
    maps: NDArray[np.uint8]
    """At the pixel size of the preset's maps, 0 to 255: each map's target, then for each map where it is known."""

    @property
    def targets(self) -> NDArray[np.uint8]:
        return self.maps[..., : self.maps.shape[2] // 2]

    @property
    def known(self) -> NDArray[np.uint8]:
        return self.maps[..., self.maps.shape[2] // 2 :]

    @property
    def scale(self) -> int:
        """Image pixels across one map pixel."""
        return int(self.pixels.shape[0] // self.maps.shape[0])

    def part(self, left: int, top: int, right: int, bottom: int) -> "Sample":
        """A copy of a box given in map pixels."""
        left, top, scale = max(left, 0), max(top, 0), self.scale
        pixels = self.pixels[top * scale : bottom * scale, left * scale : right * scale]
        return Sample(pixels.copy(), self.maps[top:bottom, left:right].copy())


def _border(instances: Instances, width_px: int) -> NDArray[np.bool_]:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * width_px + 1,) * 2)
    return (cv2.morphologyEx(instances.astype(np.float32), cv2.MORPH_GRADIENT, disc) > 0) & (instances > 0)


def _centres(points: NDArray[np.float64], shape: tuple[int, ...], sigma_px: float) -> Floats:
    others = np.ones(shape, np.uint8)
    columns, rows = points[((points >= 0) & (points < shape[::-1])).all(axis=1)].astype(int).T
    others[rows, columns] = 0
    distance = np.minimum(cv2.distanceTransform(others, cv2.DIST_L2, 5), 8 * sigma_px)
    return np.asarray(np.exp(-0.5 * (distance / sigma_px) ** 2), np.float32)


def make_sample(pixels: Rgb, labels: Labels, preset: Preset) -> Sample:
    """`pixels` and `labels` are at the preset's pixel size."""
    scale = preset.image_px_per_map_px
    height, width = (side // scale * scale for side in pixels.shape[:2])
    border_px = round(BORDER_UM / preset.pixel_size_um)
    targets = {
        "cell": labels.cells > 0,
        "megakaryocyte": labels.megakaryocytes > 0,
        "nucleus": labels.nuclei,
        "centre": _centres(labels.centres, pixels.shape[:2], CENTRE_SIGMA_UM / preset.pixel_size_um),
        "adipocyte": labels.adipocytes > 0,
        "bone": labels.bone,
        "border": _border(labels.megakaryocytes, border_px) | _border(labels.adipocytes, border_px),
    }
    everywhere = np.ones(pixels.shape[:2], bool)
    planes = [targets[name] for name in preset.maps] + [labels.known.get(name, everywhere) for name in preset.maps]
    size = width // scale, height // scale
    shrunk = [
        cv2.resize(
            (np.asarray(plane, np.float32)[:height, :width] * 255).astype(np.uint8), size, interpolation=cv2.INTER_AREA
        )
        for plane in planes
    ]
    return Sample(pixels[:height, :width], np.stack(shrunk, axis=-1))
