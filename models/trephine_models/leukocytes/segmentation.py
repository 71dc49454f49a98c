"""The outline of one white cell and of its nucleus."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from trephine_models.leukocytes import mrf
from trephine_models.leukocytes.pixels import (
    Mask,
    Plane,
    Rgb,
    Window,
    blur,
    depth,
    filled,
    glass_colour,
    hull,
    optical_density,
    pieces,
    purple,
    quantile,
)

SEARCH_PX = 88
SEARCH_RED_CELLS = 4.6
"""The side of the square in which a cell's outline is sought, in red-cell widths."""
PORTRAIT_PX = 112
"""Every cell is measured at this size, whatever the magnification."""
PORTRAIT_MARGIN = 1.2

_RED_CELL_PX = SEARCH_PX / SEARCH_RED_CELLS
_OFF_CENTRE = np.hypot(*(np.indices((SEARCH_PX, SEARCH_PX)) + 0.5 - SEARCH_PX / 2)) / _RED_CELL_PX


@dataclass(frozen=True)
class Seed:
    """Where a nucleus, or a lobe of one, lies in an image."""

    x: float
    y: float
    scale_px: float
    """The width that a red cell has, or would have, in that image."""
    measured: bool = True
    """False if the scale was only inferred from the nucleus, and so says nothing of the cell's size."""


@dataclass(frozen=True)
class Cell:
    """A white cell, resampled so that it fills `window` at `PORTRAIT_PX` square."""

    window: Window
    pixels: Rgb
    density: Plane
    body: Mask
    """The whole cell, nucleus included."""
    nucleus: Mask
    red_cell_px: float | None
    """The image's scale, where it is known."""
    cut_share: float
    """The share of its outline that is the image's edge."""

    @property
    def centre(self) -> tuple[float, float]:
        """Of its bounding box, in the image's pixels."""
        return self.window.left + self.window.side / 2, self.window.top + self.window.side / 2

    def in_image(self, points: NDArray[np.int32] | NDArray[np.float64]) -> NDArray[np.float64]:
        """Where the centres of these portrait pixels (x, y) lie in the image."""
        return (points.reshape(-1, 2) + 0.5) * self.window.side / PORTRAIT_PX + (self.window.left, self.window.top)


def segment(image: Rgb, seed: Seed) -> Cell | None:
    """Outline the cell at `seed`: first cell against surroundings, then nucleus against cytoplasm."""
    search = Window.around(seed.x, seed.y, SEARCH_RED_CELLS * seed.scale_px)
    fine, real = search.cut(image, 2 * SEARCH_PX)
    real = real[::2, ::2]
    glass = glass_colour(fine)
    body = _body(optical_density(fine, glass), real)
    if not body.any():
        return None

    left, top, width, height = np.array(cv2.boundingRect(body.astype(np.uint8))) * search.side / SEARCH_PX
    centre = search.left + left + width / 2, search.top + top + height / 2
    window = Window.around(*centre, PORTRAIT_MARGIN * max(width, height))
    pixels, real = window.cut(image, PORTRAIT_PX)
    density = optical_density(pixels, glass)
    pixels[~real] = 255  # The mirrored part keeps texture filters steady, but nobody should take it for the smear.
    body = _trimmed(search.carry(body, window, PORTRAIT_PX) & real, density[..., 1])
    nucleus = nucleus_of(density, body) if body.any() else body
    if not nucleus.any():
        return None
    rim = body & (depth(body) < 1.5)
    cut_share = float((depth(real)[rim] < 3).mean())
    return Cell(window, pixels, density, body, nucleus, seed.scale_px if seed.measured else None, cut_share)


def _body(fine: Plane, real: Mask) -> Mask:
    size = SEARCH_PX, SEARCH_PX
    density = np.asarray(cv2.resize(fine, size, interpolation=cv2.INTER_AREA), np.float32)
    green = density[..., 1]
    core, foreign = _rough_nucleus(blur(purple(density), 0.8), real)
    if core.sum() < mrf.FEWEST_PIXELS:
        return np.zeros_like(core)
    # Cytoplasm can have a red cell's colour, but not its smoothness. The median ignores the edges of red cells.
    fine_green = np.ascontiguousarray(fine[..., 1])
    grain = cv2.resize(np.abs(fine_green - cv2.medianBlur(fine_green, 5)), size, interpolation=cv2.INTER_AREA)
    grain = 0.05 * np.log(cv2.medianBlur(grain, 5) + 0.002)
    channels = np.stack([*density.transpose(2, 0, 1), grain]).astype(np.float32)

    reach = depth(~hull(core)) / _RED_CELL_PX
    prior = np.minimum(1.5 - 4 * reach, 1) - 20 * np.maximum(reach - 1.1, 0) + 20 * core
    outside = real & (reach > 0.75) & ~foreign
    if outside.sum() < 100:  # A tight crop: only its corners show the surroundings.
        outside = real & (reach >= quantile(reach[real], 0.9))
    red_level = max(0.12, quantile(green[outside], 0.9))
    tones = green < 0.2 * red_level, (green >= 0.2 * red_level) & (green < 0.65 * red_level), green >= 0.65 * red_level
    surroundings = mrf.log_density(channels, [outside & tone for tone in tones])
    body = (reach < 0.3) & (surroundings < quantile(surroundings[outside], 0.04)) & real
    near = depth(~core) < 2
    for again in False, True:
        if again:
            outside = real & (depth(~body) > 3) & ~foreign & (reach > 0.3)
            surroundings = mrf.log_density(channels, [outside & tone for tone in tones])
        cell = mrf.log_density(channels, [core, body & ~core & near, body & ~near])
        body = _own_part(filled((mrf.solve(cell - surroundings, 6.0, prior) & real) | core))
    return body


def _rough_nucleus(stain: Plane, real: Mask) -> tuple[Mask, Mask]:
    """The deeply stained pixels at the centre, and those that belong to other cells or to platelets."""
    centre = real & (_OFF_CENTRE < 0.6)
    floor, peak = quantile(stain[real], 0.25), quantile(stain[centre], 0.92)
    stained = real & (stain > floor + 0.65 * (peak - floor))
    labels, areas = pieces(stained)
    central = np.bincount(labels[_OFF_CENTRE < 0.9], minlength=len(areas)) * (areas > 0)
    core = (central > 0.15 * central.max()).take(labels)
    return core, depth(~stained | core) < 3


def _own_part(body: Mask) -> Mask:
    """Cut off, at the neck, whatever touches the central cell: another white cell, a platelet, a red cell."""
    inward = depth(body)
    middle = np.unravel_index(np.argmax(inward * (_OFF_CENTRE < 0.6)), inward.shape)
    radius = inward[middle]
    labels, _ = pieces(inward > 0.72 * radius)
    own = labels == labels[middle]
    body = body & (depth(~own) <= depth(own | (labels == 0)))
    labels, _ = pieces(body & (inward > 0.4 * radius))
    return body & (depth(labels != labels[middle]) <= 0.4 * radius + 1.5)


def _trimmed(body: Mask, green: Plane) -> Mask:
    """The outline, smoothed and without the rim of glass that the coarser search leaves on it."""
    clear = (green < 0.06) & (depth(body) < 6)
    labels, areas = pieces(blur(filled(body & ~clear).astype(np.float32), 1.5) > 0.5)
    return body & (labels == areas.argmax())


def nucleus_of(density: Plane, body: Mask) -> Mask:
    """The nucleus within a cell's outline. It is empty if nothing stands out."""
    smooth = blur(density, 1.0)
    stain = purple(smooth) + 0.3 * smooth[..., 1]
    # The rim just outside gives Otsu's threshold a pale class even where the nucleus fills the cell.
    around = depth(~body) < 3
    top = quantile(stain[body], 0.9)
    levels = np.clip(stain[around] * (200 / max(top, 1e-3)), 0, 255).astype(np.uint8)
    otsu, _ = cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)
    nucleus = body & (stain > max(otsu / 200, 0.62) * top)
    channels = np.ascontiguousarray(smooth.transpose(2, 0, 1))
    log_odds = mrf.log_density(channels, [nucleus]) - mrf.log_density(channels, [body & ~nucleus, around & ~body])
    labels, areas = pieces(mrf.solve(log_odds, 5.0) & body)
    nucleus = (areas > 0.06 * areas.max()).take(labels)
    labels, areas = pieces(~nucleus)
    return (areas < 0.02 * nucleus.sum()).take(labels) & body
