"""The pixel size that a file states."""

import math
import re
from xml.etree import ElementTree

from tifffile import TiffPage

UM_PER_INCH = 25400
_COARSEST_UM = 19.0
"""Coarser than this (1,337 dpi) lie all screen values and most print values, and no microscope."""
_FINEST_UM = 0.01
_PRINT_DPI = (1440, 1600, 1800, 2000, 2400, 2880, 3000, 3200, 3600, 4000, 4800, 5760, 6400, 7200, 9600)
_UM_PER_UNIT = {"nm": 1e-3, "µm": 1.0, "μm": 1.0, "um": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
_UM_PER_UNIT |= {"micron": 1.0, "microns": 1.0, "\\u00B5m": 1.0}  # ImageJ's spellings
_UM_PER_TIFF_UNIT = {2: UM_PER_INCH, 3: 1e4, 4: 1e3, 5: 1.0}


def credible(width_um: float | str | None, height_um: float | str | None) -> tuple[float, float] | None:
    """The stated pixel size, or None if it is absent or is a screen's or a printer's, as editors write by default."""
    try:
        size = float(width_um or "nan"), float(height_um or "nan")
    except ValueError:
        return None
    for side in size:
        if not _FINEST_UM <= side <= _COARSEST_UM:
            return None
        if any(math.isclose(UM_PER_INCH / side, dpi, rel_tol=1e-3) for dpi in _PRINT_DPI):
            return None
    return size


def from_resolution(across: float, down: float, unit_um: float) -> tuple[float, float] | None:
    """The pixel size, given pixels per unit."""
    return credible(unit_um / across, unit_um / down) if across and down else None


def of_tiff(page: TiffPage, ome_image: ElementTree.Element | None) -> tuple[float, float] | None:
    """The pixel size from OME-XML, else Aperio's description, else the resolution tags."""
    pixels = None if ome_image is None else ome_image.find("{*}Pixels")
    if pixels is not None and "PhysicalSizeX" in pixels.attrib:
        width, height = (
            float(pixels.get(name, "nan")) * _UM_PER_UNIT.get(pixels.get(f"{name}Unit", "µm"), math.nan)
            for name in ("PhysicalSizeX", "PhysicalSizeY")
        )
        return credible(width, height)
    if page.is_svs and (stated := re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", page.description)):
        size = stated[1].replace(",", ".")  # The scanner's computer writes it in its own locale.
        return credible(size, size)
    unit = _UM_PER_TIFF_UNIT.get(page.resolutionunit, math.nan)
    if page.is_imagej and (named := _UM_PER_UNIT.get((page.parent.imagej_metadata or {}).get("unit", ""))):
        unit = named
    return from_resolution(*page.resolution, unit)
