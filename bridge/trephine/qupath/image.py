"""An image as QuPath describes it: a file, its reader, and any series, crop or rotation."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from trephine.errors import SlideError
from trephine.qupath import uris
from trephine.qupath.jvm import java, java_errors, library
from trephine.qupath.server import server_slide
from trephine.slides.brightfield import check_brightfield, not_brightfield
from trephine.slides.calibration import credible
from trephine.slides.limits import check_size
from trephine.slides.open import open_slide
from trephine.slides.pyramid import PyramidSlide
from trephine.slides.slide import Slide

_BUILDER = "qupath.lib.images.servers.ImageServerBuilder$ServerBuilder"
_READ_ALIKE_BY_ALL = (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".svs", ".png", ".jpg", ".jpeg")
"""In other formats, Bio-Formats and OpenSlide disagree on where the image starts."""


@dataclass(frozen=True)
class Image:
    builder: dict[str, Any]
    """QuPath's `ServerBuilder` in its JSON form, which needs no Java to be passed around."""

    @classmethod
    def of_builder(cls, builder: Any) -> Self:
        gson = java("qupath.lib.io.GsonTools").getInstance()
        return cls(json.loads(str(gson.toJson(builder, java(_BUILDER).class_))))

    @classmethod
    def all_in(cls, path: Path) -> list[Self]:
        """Each series of a file, as QuPath's preferred reader sees them."""
        with java_errors(path, SlideError):
            support = java("qupath.lib.images.servers.ImageServerProvider").getPreferredUriImageSupport(
                java("java.awt.image.BufferedImage").class_, path.absolute().as_uri()
            )
            if support is None or support.getBuilders().isEmpty():
                raise SlideError(f"{path}: none of QuPath's readers can open it; it may be damaged or truncated.")
            return [cls.of_builder(builder) for builder in support.getBuilders()]

    @classmethod
    def as_trephine_reads(cls, path: Path) -> Self:
        """The series of a file that has the coordinates of Trephine's own reader."""
        with open_slide(path) as slide:
            size = slide.size_px
        for image in cls.all_in(path):
            with image.open_server() as server:
                if (server.getWidth(), server.getHeight()) == size:
                    return image
        raise SlideError(
            f"{path}: QuPath reads another part of this file than Trephine does, so objects would be misplaced. "
            "Add it to a project in QuPath, and analyse that."
        )

    @property
    def path(self) -> Path:
        return uris.first_file(self.builder)

    @property
    def is_plain(self) -> bool:
        """Whether it is a file's first series, neither cropped nor rotated, with the reader's usual settings."""
        return self.builder.get("builderType") == "uri" and self.builder.get("args", []) in ([], ["--series", "0"])

    def is_as_trephine_reads_it(self) -> bool:
        """Whether its coordinates are those of the slide file outside any project."""
        with ExitStack() as stack:
            return self._open_directly(stack) is not None

    def remapped(self, folders: Mapping[str, str]) -> Self:
        return replace(self, builder=uris.remapped(self.builder, folders))

    @contextmanager
    def open_server(self, *, keep_tiles: bool = False) -> Iterator[Any]:
        """QuPath's `ImageServer`. `keep_tiles` spends memory so that a script may read the same pixels again."""
        if not self.path.exists():
            raise SlideError(f"{self.path}: the image is missing. If its folder has moved, pass --remap OLD=NEW.")
        with java_errors(self.path, SlideError):
            gson = java("qupath.lib.io.GsonTools").getInstance()
            library("TileCache").renew(keep_tiles)
            server = gson.fromJson(json.dumps(self.builder), java(_BUILDER).class_).build()
        if server is None:
            raise SlideError(f"{self.path}: QuPath cannot open it; it may be damaged or truncated.")
        try:
            yield server
        finally:
            server.close()

    @contextmanager
    def open_slide(self) -> Iterator[Slide]:
        """The pixels in QuPath's coordinates, with QuPath's pixel size, else the file's."""
        with ExitStack() as stack:
            slide = self._open_directly(stack) or self._open_in_qupath(stack)
            yield replace(slide, pixel_size_um=self._calibration() or slide.pixel_size_um)

    def _open_directly(self, stack: ExitStack) -> PyramidSlide | None:
        """Trephine's own reader, which is several times faster, if it shows the very same image."""
        metadata = self.builder.get("metadata", {})
        by_openslide = "openslide" in self.builder.get("providerClassName", "").lower()
        if self.is_plain and (by_openslide or self.path.suffix.lower() in _READ_ALIKE_BY_ALL):
            with suppress(SlideError):  # Bio-Formats reads files that Trephine does not.
                slide = stack.enter_context(open_slide(self.path))
                if isinstance(slide, PyramidSlide) and slide.size_px == (metadata.get("width"), metadata.get("height")):
                    return slide
        return None

    def _open_in_qupath(self, stack: ExitStack) -> PyramidSlide:
        server = stack.enter_context(self.open_server())
        if server.nZSlices() > 1 or server.nTimepoints() > 1:
            raise not_brightfield(self.path, f"it has {server.nZSlices()} z-planes and {server.nTimepoints()} times")
        if not server.isRGB():
            raise not_brightfield(self.path, f"it has {server.nChannels()} channels of {server.getPixelType()}")
        slide = server_slide(self.path, server)
        check_size(self.path, slide.size_px)
        check_brightfield(slide)
        return slide

    def _calibration(self) -> tuple[float, float] | None:
        calibration = self.builder.get("metadata", {}).get("pixelCalibration", {})
        width, height = (calibration.get(side, {}) for side in ("pixelWidth", "pixelHeight"))
        return credible(width["value"], height["value"]) if width.get("unit") == height.get("unit") == "µm" else None
