"""Random changes of pose, stain and scanner, which leave the labels true."""

import cv2
import numpy as np
from numpy.typing import NDArray

from trephine_models.stains import STAINS, WHITE, Rgb, from_density, optical_density
from trephine_models.training.samples import Sample

TWIN_SHIFT_PX = 5
"""In map pixels. Being odd, it puts a twin's cells elsewhere on the grid of every level of the network."""


def posed(rng: np.random.Generator, sample: Sample, at: tuple[float, float], side: int, zoom: float) -> Sample:
    """A square of `side` map pixels around `at`, turned, mirrored, slightly stretched, and enlarged by `zoom`.

    Beyond the sample's edge lies its mirror image, as it does beyond a slide's edge in an analysis.
    """
    turn, stretch = rng.uniform(0, 2 * np.pi), rng.lognormal(0, 0.07)
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    linear = rotation @ np.diag([stretch * rng.choice([-1, 1]), 1 / stretch]) / zoom

    def warped(planes: Rgb, scale: int, interpolation: int) -> Rgb:
        shift = np.array(at) * scale - 0.5 - linear @ np.full(2, side * scale / 2 - 0.5)
        flags, size = interpolation | cv2.WARP_INVERSE_MAP, (side * scale,) * 2
        moved = cv2.warpAffine(planes, np.c_[linear, shift], size, flags=flags, borderMode=cv2.BORDER_REFLECT)
        return np.asarray(moved, np.uint8)

    return Sample(warped(sample.pixels, sample.scale, cv2.INTER_CUBIC), warped(sample.maps, 1, cv2.INTER_LINEAR))


def twinned(sample: Sample) -> Sample:
    """Mirrored in its diagonal, and moved along that by `TWIN_SHIFT_PX`."""

    def moved(planes: Rgb, shift: int) -> Rgb:
        return np.pad(planes.swapaxes(0, 1), ((shift, 0), (shift, 0), (0, 0)), "symmetric")[:-shift, :-shift]

    return Sample(moved(sample.pixels, TWIN_SHIFT_PX * sample.scale), moved(sample.maps, TWIN_SHIFT_PX))


def restained(rng: np.random.Generator, pixels: Rgb, spread: float = 1) -> Rgb:
    """Paler, darker, pinker or bluer, with stains of another hue."""
    density = optical_density(pixels)
    # Pale sections are mostly made darker and dark ones paler, so that both cover the whole range.
    strength = float(np.clip(np.quantile(density[::8, ::8, 1], 0.97), 0.25, 1.2))
    gain = (0.6 / strength) ** rng.uniform(-0.1, 1.1) * rng.lognormal(0, 0.25)
    gains = np.array([rng.lognormal(0, 0.22 * spread), rng.lognormal(0, 0.38 * spread), rng.uniform(0.3, 1.4)])
    mixing = np.linalg.inv(STAINS) @ (gains[:, None] * (STAINS + rng.normal(0, 0.06, (3, 3))))
    density = np.asarray(cv2.transform(density, gain * mixing.T), np.float32)
    # Haematoxylin that also tints the cytoplasm, or eosin that tints the nuclei.
    density += density[..., 1:2] * np.float32(rng.uniform(-0.06, 0.22)) * np.array([1, 0, 0.1], np.float32)
    return from_density(density)


def rescanned(rng: np.random.Generator, pixels: Rgb, pixel_size_um: float) -> Rgb:
    """Another scanner's focus, contrast, white point, noise and compression."""
    image: NDArray[np.floating] = pixels.astype(np.float32)
    optics = rng.random()
    if optics < 0.4:
        image = np.asarray(cv2.GaussianBlur(image, (0, 0), rng.uniform(0.15, 0.65) / pixel_size_um), np.float32)
    elif optics < 0.7:
        image += rng.uniform(0.3, 1.5) * (image - cv2.GaussianBlur(image, (0, 0), 0.5 / pixel_size_um))
    black = rng.uniform(0, 60) * (rng.random() < 0.4)
    white = WHITE * rng.normal(1, 0.025) * rng.normal(1, 0.01, 3)
    image = black + (white - black).astype(np.float32) * (np.maximum(image, 0) / WHITE) ** rng.lognormal(0, 0.13)
    image += rng.standard_normal((*image.shape[:2], 1), np.float32) * rng.uniform(0, 3)
    pixels = np.clip(image + 0.5, 0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        _, jpeg = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 95))])
        return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8)[..., ::-1]
    return pixels
