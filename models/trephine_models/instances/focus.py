"""Finding tissue that is out of focus."""

import cv2
import numpy as np

from trephine_models.labels import Mask
from trephine_models.stains import Floats, Rgb

MIN_CONTRAST = 2.5
"""Grey levels of coarse detail, below which there is nothing to judge."""


def judge_focus(pixels: Rgb, pixel_um: float, block_um: float, min_sharpness: float) -> tuple[Mask, Mask]:
    """For each square block from the top left: whether it holds enough detail to judge, and whether it is blurred.

    Sharpness is the ratio of fine detail to detail four times as coarse, pooled over a block and the eight around it.
    A ratio does not depend on how strong the stain is. It is taken at three scales, since in a very blurred image
    the finest detail is all noise.
    """
    rows, columns = (int(np.ceil(side * pixel_um / block_um)) for side in pixels.shape[:2])
    side = round(block_um / pixel_um)
    margins = 0, rows * side - pixels.shape[0], 0, columns * side - pixels.shape[1]
    green = cv2.copyMakeBorder(cv2.extractChannel(pixels, 1), *margins, cv2.BORDER_REFLECT)

    def detail(step_um: float) -> Floats:
        nonlocal green
        per_block = round(block_um / step_um)
        green = cv2.resize(green, (columns * per_block, rows * per_block), interpolation=cv2.INTER_AREA)
        curvature = cv2.convertScaleAbs(cv2.Laplacian(green, cv2.CV_16S), alpha=0.5).astype(np.float32)
        energy = cv2.resize(curvature * curvature, (columns, rows), interpolation=cv2.INTER_AREA)
        return np.asarray(np.sqrt(np.maximum(cv2.blur(energy, (3, 3)), 0)), np.float32)

    details = [detail(step_um) for step_um in (1, 2, 4, 8, 16)]
    judged, blurred = np.zeros((2, rows, columns), bool)
    for fine, coarse, least in zip(details, details[2:], min_sharpness * np.array([1, 1.4, 1.4]), strict=False):
        judged |= coarse > MIN_CONTRAST
        blurred |= (coarse > MIN_CONTRAST) & (fine < least * coarse)
    # A lone block is a smudge on the glass.
    return judged, _in_squares_of_four(blurred)


def _in_squares_of_four(blocks: Mask) -> Mask:
    full = np.pad(blocks[:-1, :-1] & blocks[1:, :-1] & blocks[:-1, 1:] & blocks[1:, 1:], 1)
    return full[:-1, :-1] | full[1:, :-1] | full[:-1, 1:] | full[1:, 1:]
