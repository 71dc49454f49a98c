"""Opening a slide file with the reader that suits its content."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from trephine.errors import SlideError

if TYPE_CHECKING:
    from trephine.slides.pyramid import PyramidSlide
    from trephine.slides.slide import Slide

SLIDE_SUFFIXES = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".dcm"),
    *(".tif", ".tiff", ".btf", ".tf2", ".tf8", ".png", ".jpg", ".jpeg"),
)
"""In lower case, to compare with `path.suffix.lower()`."""


def slide_stem(path: Path | str) -> str:
    """The file's name without its extension, `.ome.tif` counting as one."""
    stem = Path(path).stem
    return stem[:-4] if stem.lower().endswith(".ome") and len(stem) > 4 else stem


@contextmanager
def open_slide(path: Path | str) -> Iterator["Slide"]:
    """Open a brightfield RGB slide. Whatever goes wrong, now or in a later read, raises `SlideError`."""
    from trephine.slides.brightfield import check_brightfield
    from trephine.slides.limits import check_size
    from trephine.slides.pyramid import unreadable

    path = Path(path)
    with ExitStack() as stack:
        try:
            slide = stack.enter_context(_reader(path))
        except SlideError:
            raise
        except Exception as error:  # A damaged header fails in whichever way the library's parser happens to.
            raise unreadable(path, error) from error
        check_size(path, slide.size_px)
        check_brightfield(slide)
        yield slide


def _reader(path: Path) -> AbstractContextManager["PyramidSlide"]:
    from openslide import OpenSlide
    from PIL.JpegImagePlugin import JpegImageFile
    from PIL.PngImagePlugin import PngImageFile

    from trephine.slides.picture import open_picture
    from trephine.slides.scanner import open_scanned
    from trephine.slides.tiff import needs_openslide, open_tiff

    with path.open("rb") as file:
        start = file.read(4)
    # OpenSlide is asked first, because an .mrxs file is itself a JPEG preview and most scanners' files are TIFFs.
    vendor = OpenSlide.detect_format(path)
    if vendor not in (None, "generic-tiff", "aperio") or (vendor == "aperio" and needs_openslide(path)):
        return open_scanned(path)
    if path.suffix.lower() == ".mrxs":
        raise SlideError(
            f"{path}: its pixels are in a folder `{path.stem}` with a Slidedat.ini, which is not beside it."
        )
    if path.suffix.lower() in (".ndpi", ".scn", ".bif"):
        raise SlideError(f"{path}: OpenSlide does not recognise it; it may be truncated. Try it in a QuPath project.")
    if start[:2] in (b"II", b"MM"):
        return open_tiff(path)
    if start == b"\x89PNG" or start[:2] == b"\xff\xd8":
        return open_picture(path, PngImageFile if start == b"\x89PNG" else JpegImageFile)
    if not start:
        raise SlideError(f"{path}: the file is empty.")
    raise SlideError(f"{path}: is not a slide that OpenSlide reads, nor TIFF, PNG or JPEG. Try it in a QuPath project.")
