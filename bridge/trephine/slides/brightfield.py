"""Refusing images that are not brightfield colour."""

from pathlib import Path

import numpy as np

from trephine.errors import SlideError
from trephine.slides.pyramid import PyramidSlide

_PATCHES_PER_SIDE = 4
_PATCH_PX = 96


def not_brightfield(path: Path, what: str) -> SlideError:
    return SlideError(f"{path}: {what}, not a brightfield RGB image. Trephine measures one plane of H&E in colour.")


def check_brightfield(slide: PyramidSlide) -> None:
    """Refuse greyscale and fluorescence that were saved as RGB, which only their pixels give away."""
    pixels = _sample(slide)
    if all(np.array_equal(pixels[:, 0], pixels[:, other]) for other in (1, 2)) and len(np.unique(pixels[:, 0])) > 64:
        raise not_brightfield(slide.path, "its three channels are equal, so it is greyscale")
    # In transmitted light even dense tissue is bright in every channel somewhere. Pure black is left out, because
    # converters fill unscanned parts with it.
    some = pixels[:: len(pixels) // 5000 + 1]
    darkest_channel = some[some.any(axis=1)].min(axis=1)
    if len(darkest_channel) and np.median(darkest_channel) < 50 and np.mean(darkest_channel > 120) < 0.02:
        raise not_brightfield(slide.path, "it is dark all over, as fluorescence is")


def _sample(slide: PyramidSlide) -> np.ndarray:
    """Pixels of patches spread over the slide, from a level at which that is cheap."""
    width, height = slide.size_px
    usable = [level for level in slide.levels if min(level.size) >= _PATCHES_PER_SIDE * _PATCH_PX]
    step = max(usable[-1].downsample) if usable else 1
    across, down = (max(1, min(_PATCH_PX, int(side / step / _PATCHES_PER_SIDE))) for side in slide.size_px)
    shares = (np.arange(_PATCHES_PER_SIDE) + 0.5) / _PATCHES_PER_SIDE
    lefts = (shares * width / step - across / 2).astype(int) * step
    tops = (shares * height / step - down / 2).astype(int) * step
    boxes = [(left, top, left + across * step, top + down * step) for top in tops for left in lefts]
    return np.concatenate([slide.read(box, (across, down)).reshape(-1, 3) for box in boxes])
