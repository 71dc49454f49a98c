"""How a slide is stained: whether with H&E, and how strongly."""

from pathlib import Path

import numpy as np
from shapely import Geometry

from trephine.errors import SlideError
from trephine.regions.overview import Overview
from trephine.slides.slide import Slide
from trephine_models.stains import Rgb, optical_density

STAINED_DENSITY = 0.08
PATCHES, PATCH_UM = 32, 48
_MOST_PIXELS = 200_000


def check_stain(path: Path, overview: Overview, area: Geometry) -> None:
    """Refuse what is plainly not H&E, in which green is the most absorbed colour."""
    pixels = overview.pixels[overview.mask(area)]
    if not len(pixels):
        return
    density = optical_density(overview.balanced(pixels[:: len(pixels) // _MOST_PIXELS + 1, None]))[:, 0]
    stained = density[density.max(axis=1) > STAINED_DENSITY]
    if len(stained) < 0.01 * len(density):
        return
    red, green, blue = np.median(stained / stained.sum(axis=1, keepdims=True).clip(0.01), axis=0)
    if green < 1.12 * red or green < 1.05 * blue:
        raise SlideError(f"{path}: its colours are not those of H&E, the only stain that Trephine measures.")


def tissue_patches(slide: Slide, overview: Overview) -> Rgb:
    """Of the more cellular tissue all over the slide, so that the ROIs make no difference. White if there is none."""
    step = int(np.sqrt(overview.pixels.size / 3 / _MOST_PIXELS)) + 1
    red, green, blue = optical_density(overview.balanced(overview.pixels[::step, ::step])).transpose(2, 0, 1)
    stained = (green > STAINED_DENSITY) & (green > np.maximum(red, blue))
    if not stained.any():
        return np.full((1, 1, 3), 255, np.uint8)
    # The very darkest places are folds and ink.
    low, high = np.quantile(red[stained], (0.6, 0.95))
    places = np.argwhere(stained & (red >= low) & (red <= high))[:, ::-1] * step * overview.scale
    side = PATCH_UM / overview.pixel_um * overview.scale
    corners = places[np.linspace(0, len(places) - 1, PATCHES).astype(int)] - side / 2
    patches = [slide.read((*corner, *(corner + side)), (PATCH_UM, PATCH_UM)) for corner in corners]
    return np.vstack(patches)
