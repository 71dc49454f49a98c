"""Making a QuPath project from slide files and the GeoJSON beside them."""

from collections.abc import Iterable
from contextlib import nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from trephine.errors import QuPathError, SlideError, TrephineError, UsageError
from trephine.objects.feature import Feature
from trephine.objects.geojson import read_features
from trephine.progress import Progress, silent
from trephine.qupath.image import Image
from trephine.qupath.jvm import java, java_errors, library
from trephine.qupath.outcome import Outcome
from trephine.qupath.scripting import install_scripts
from trephine.qupath.server import calibrate, server_slide
from trephine.qupath.transfer import to_qupath
from trephine.settings import check_mpp
from trephine.workspaces.discovery import Inputs, open_inputs
from trephine.workspaces.files import FileEntry

THUMBNAIL_PX = 1000


def create_project(
    inputs: Inputs, out: Path | str, *, mpp: float | None = None, progress: Progress = silent
) -> list[Outcome]:
    """Make the folder `out` a project, with Trephine's classes and scripts. A slide that fails is left out.

    Each series of a file becomes an image. Images are typed as H&E, and calibrated by `mpp` or else by their file.
    """
    out = Path(out).absolute()
    check_mpp(mpp)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out}: exists already. A project needs a new or empty folder.")
    out.parent.mkdir(parents=True, exist_ok=True)
    # Made beside its place, so that a project that is cut short is never taken for a whole one.
    with open_inputs(inputs, write=False) as entries, TemporaryDirectory(dir=out.parent, prefix=".") as scratch:
        slides = [entry for entry in entries if isinstance(entry, FileEntry)]
        if len(slides) < len(entries):
            raise UsageError("A project is made from slides, and not from another project.")
        folder = Path(scratch, "project")
        folder.mkdir()
        file, pixels = java("java.io.File")(str(folder / "project.qpproj")), java("java.awt.image.BufferedImage")
        project = java("qupath.lib.projects.Projects").createProject(file, pixels.class_)
        outcomes = []
        for done, slide in enumerate(slides):
            progress(slide.path.name, done, len(slides))
            try:
                _add(project, slide, mpp)
                outcomes.append(Outcome(slide.path.name))
            except TrephineError as error:
                outcomes.append(Outcome(slide.path.name, str(error)))
        if project.isEmpty():
            raise QuPathError(f"{out}: was not made, as no slide could be added. {outcomes[0].error}")
        with java_errors(out):
            project.setPathClasses(library("Classes").addedTo(project.getPathClasses()))
            project.syncChanges()
        install_scripts(folder)
        # Moved into the folder and not over it, as a shell may be standing in it. The project file comes last.
        out.mkdir(exist_ok=True)
        for part in sorted(folder.iterdir(), key=lambda part: part.suffix == ".qpproj"):
            part.rename(out / part.name)
    return outcomes


def _add(project: Any, slide: FileEntry, mpp: float | None) -> None:
    if not slide.path.exists():
        raise SlideError(f"{slide.path}: there is no such file.")
    slide.annotations()  # Refuses GeoJSON that is damaged, or that may be meant for another slide.
    images = Image.all_in(slide.path)
    annotated = Image.as_trephine_reads(slide.path) if slide.geojson and len(images) > 1 else images[0]
    before = list(project.getImageList())
    try:
        for image in images:
            objects = read_features(slide.geojson[0]) if slide.geojson and image == annotated else ()
            _add_image(project, image, objects, mpp)
    except TrephineError:
        for entry in list(project.getImageList())[len(before) :]:
            project.removeImage(entry, False)
        raise


def _add_image(project: Any, image: Image, objects: Iterable[Feature], mpp: float | None) -> None:
    with image.open_server() as server, java_errors(image.path, SlideError):
        # Only the builder of an open server is sure to hold the image's size and calibration.
        image = Image.of_builder(server.getBuilder())
        pixel_size_um = (mpp, mpp) if mpp else None
        if pixel_size_um is None and not server.getPixelCalibration().hasPixelSizeMicrons():
            with suppress(SlideError), image.open_slide() as slide:
                pixel_size_um = slide.pixel_size_um
        if pixel_size_um:
            calibrate(server, pixel_size_um)
        image_data = java("qupath.lib.images.ImageData")
        data = image_data(
            server, image_data.ImageType.BRIGHTFIELD_H_E if server.isRGB() else image_data.ImageType.UNSET
        )
        data.getHierarchy().addObjects(to_qupath(objects))
        entry = project.addImage(server.getBuilder())
        entry.setImageName(java("qupath.lib.images.servers.ServerTools").getDisplayableImageName(server))
        if server.isRGB():
            entry.setThumbnail(_thumbnail(image, server))
        entry.saveImageData(data)


def _thumbnail(image: Image, server: Any) -> Any:
    """By Trephine's reader where it can: QuPath's sees no pyramid in a BigTIFF, and would read every pixel."""
    direct = image.is_as_trephine_reads_it()
    with image.open_slide() if direct else nullcontext(server_slide(image.path, server)) as slide:
        scale = min(THUMBNAIL_PX / max(slide.size_px), 1.0)
        width, height = (max(round(side * scale), 1) for side in slide.size_px)
        pixels = slide.read((0, 0, *slide.size_px), (width, height))
    picture = java("java.awt.image.BufferedImage")
    thumbnail = picture(width, height, picture.TYPE_INT_RGB)
    packed = pixels.reshape(-1, 3) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    thumbnail.setRGB(0, 0, width, height, packed, 0, width)
    return thumbnail
