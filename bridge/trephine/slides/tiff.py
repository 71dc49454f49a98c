"""TIFF, OME-TIFF and Aperio's SVS: which image in the file is the slide, and what its levels are."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from xml.etree import ElementTree

from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from trephine.errors import SlideError
from trephine.slides import calibration
from trephine.slides.brightfield import not_brightfield
from trephine.slides.level import Level
from trephine.slides.limits import check_size
from trephine.slides.pyramid import PyramidSlide
from trephine.slides.tiff_page import PageReader

_NOT_THE_SPECIMEN = ("label", "macro", "overview", "thumbnail")
_STACKS = {
    "Z": "a z-stack of {} planes",
    "T": "a time series of {} frames",
    "C": "{} separate channels, as in fluorescence",
}

# What tifffile would print about a damaged file is raised here as an error that names the file.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def needs_openslide(path: Path) -> bool:
    """Whether an Aperio file holds JPEG 2000 in YCbCr, which OpenSlide converts and tifffile does not."""
    with TiffFile(path) as tiff:
        return tiff.pages.first.compression == COMPRESSION.APERIO_JP2000_YCBC


@contextmanager
def open_tiff(path: Path) -> Iterator[PyramidSlide]:
    with TiffFile(path) as tiff:
        tiff.filehandle.set_lock(True)
        series = _specimen(path, tiff)
        _check_colour(path, series)
        pages = [level.keyframe for level in series.levels]
        size = pages[0].imagewidth, pages[0].imagelength
        check_size(path, size)
        yield PyramidSlide(path, size, calibration.of_tiff(pages[0], _ome_image(tiff, series)), _levels(path, pages))


def _specimen(path: Path, tiff: TiffFile) -> TiffPageSeries:
    def area(series: TiffPageSeries) -> int:
        return series.keyframe.imagewidth * series.keyframe.imagelength

    if not tiff.pages or not tiff.series:
        raise ValueError("it holds no image")
    found = [series for series in tiff.series if not series.name.lower().startswith(_NOT_THE_SPECIMEN)] or tiff.series
    largest = max(found, key=area)
    # Unnamed labels and previews are small or marked as reduced; another image of like size is another scene.
    scenes = [one for one in found if area(one) * 3 > area(largest) and not one.keyframe.is_reduced]
    if len(scenes) > 1:
        raise SlideError(
            f"{path}: holds {len(scenes)} images. Add it to a QuPath project, where each is an entry of its own."
        )
    return largest


def _check_colour(path: Path, series: TiffPageSeries) -> None:
    for axis, length in zip(series.axes, series.shape, strict=True):
        if axis not in "YXS" and length > 1:
            raise not_brightfield(path, "it has " + _STACKS.get(axis, "a stack of {} planes").format(length))
    page = series.keyframe
    colour = page.photometric == PHOTOMETRIC.RGB or (
        page.photometric == PHOTOMETRIC.YCBCR and page.compression == COMPRESSION.JPEG
    )
    if page.photometric != PHOTOMETRIC.PALETTE and not (colour and page.samplesperpixel in (3, 4)):
        name = getattr(page.photometric, "name", page.photometric)
        what = f"it has {page.samplesperpixel} channels of the kind {name}"
        raise not_brightfield(path, "it is greyscale" if page.samplesperpixel < 3 else what)
    if series.dtype.kind != "u" or series.dtype.itemsize > 2:
        raise not_brightfield(path, f"its pixels are {series.dtype}")


def _ome_image(tiff: TiffFile, series: TiffPageSeries) -> ElementTree.Element | None:
    if series.kind != "ome" or not tiff.ome_metadata:
        return None
    size = str(series.keyframe.imagewidth), str(series.keyframe.imagelength)
    path = "{{*}}Image/{{*}}Pixels[@SizeX='{}'][@SizeY='{}']/..".format(*size)
    return ElementTree.fromstring(tiff.ome_metadata).find(path)


def _levels(path: Path, pages: list[TiffPage]) -> list[Level]:
    """The stored levels, and between them those that JPEG decodes directly at a half, a quarter or an eighth."""
    full = PageReader(path, pages[0])
    readers = [full, *(PageReader(path, page, full) for page in pages[1:])]
    levels = [reader.level() for reader in readers]
    for reader in reversed(readers):
        for level in map(reader.level, reader.jpeg_shrinks):
            if all(abs(level.downsample[0] / other.downsample[0] - 1) > 0.01 for other in levels):
                levels.append(level)
    return sorted(levels, key=lambda level: level.downsample)
