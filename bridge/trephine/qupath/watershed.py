"""The published protocol as a detector. The protocol itself is the cellularity script, in Groovy."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from trephine.errors import SlideError
from trephine.objects.classes import ARTIFACT, BACKGROUND, TISSUE
from trephine.objects.feature import Feature
from trephine.qupath.engine import Script
from trephine.qupath.image import Image
from trephine.qupath.jvm import java, java_errors, library
from trephine.qupath.server import calibrate
from trephine.qupath.transfer import to_qupath
from trephine.workspaces.entry import Entry
from trephine.workspaces.open_image import OpenImage
from trephine.workspaces.project import ProjectEntry


def detect_watershed(
    entry: Entry,
    rois: Sequence[Feature],
    artifacts: Sequence[Feature],
    backgrounds: Sequence[Feature],
    pixel_size_um: tuple[float, float],
    out: Path,
) -> None:
    """Write to `out` the cells and adipocytes that the script finds. It runs on a scratch hierarchy."""
    image = entry.image if isinstance(entry, ProjectEntry | OpenImage) else Image.as_trephine_reads(entry.path)
    annotations = [
        Feature(feature.geometry, classification=name)
        for name, features in ((TISSUE, rois), (ARTIFACT, artifacts), (BACKGROUND, backgrounds))
        for feature in features
    ]
    with image.open_server(keep_tiles=True) as server, java_errors(entry.path, SlideError):
        calibrate(server, pixel_size_um)
        data = java("qupath.lib.images.ImageData")(server)
        data.getHierarchy().addObjects(to_qupath(annotations))
        _protocol().run(data, quiet=True)
        library("GeoJson").write(out, data.getHierarchy().getDetectionObjects())


@cache
def _protocol() -> Script:
    return Script("cellularity")
