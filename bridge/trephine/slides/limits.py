"""How large a slide may be."""

from pathlib import Path

from trephine.errors import SlideError

MAX_SIDE_PX = 1_000_000
"""A whole 75 mm glass slide at 0.1 µm/px is 750,000 pixels long."""
MAX_PIXELS = 200_000_000_000
MAX_PIXELS_DECODED_AT_ONCE = 150_000_000
"""For PNG, JPEG, and a compressed TIFF strip, none of which can be read in part."""


def check_size(path: Path, size: tuple[int, int]) -> None:
    if min(size) < 1 or max(size) > MAX_SIDE_PX or size[0] * size[1] > MAX_PIXELS:
        raise SlideError(
            f"{path}: {size[0]:,} × {size[1]:,} pixels is outside the limits of {MAX_SIDE_PX:,} a side and "
            f"{MAX_PIXELS:,} in all. Export the part that holds the tissue."
        )


def check_decodable(path: Path, size: tuple[int, int], bytes_per_sample: int = 1) -> None:
    limit = MAX_PIXELS_DECODED_AT_ONCE // bytes_per_sample**2  # Deeper pixels are held twice while they are scaled.
    if size[0] * size[1] > limit:
        raise too_large_a_piece(path, limit)


def too_large_a_piece(path: Path, limit: int = MAX_PIXELS_DECODED_AT_ONCE) -> SlideError:
    return SlideError(
        f"{path}: more than the limit of {limit:,} pixels are stored in one piece. "
        "Export it from QuPath as a tiled OME-TIFF."
    )
