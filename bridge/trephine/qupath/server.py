"""Pixels from QuPath's image server, for the images that only it can show."""

from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from trephine.qupath.jvm import java
from trephine.slides.calibration import credible
from trephine.slides.level import Level, Pixels, Window, canvas
from trephine.slides.pyramid import PyramidSlide


def server_slide(path: Path, server: Any) -> PyramidSlide:
    """An open 8-bit RGB `ImageServer` as a slide."""
    metadata, calibration = server.getMetadata(), server.getPixelCalibration()
    tile = int(metadata.getPreferredTileWidth()), int(metadata.getPreferredTileHeight())
    levels = [
        Level(
            size=(int(level.getWidth()), int(level.getHeight())),
            downsample=(float(level.getDownsample()), float(level.getDownsample())),
            read=partial(_read, server, float(level.getDownsample())),
            block=tile,
            transparent=True,
        )
        for level in metadata.getLevels()
    ]
    pixel_size = credible(float(calibration.getPixelWidthMicrons()), float(calibration.getPixelHeightMicrons()))
    return PyramidSlide(path, (int(server.getWidth()), int(server.getHeight())), pixel_size, levels)


def calibrate(server: Any, pixel_size_um: tuple[float, float]) -> None:
    """Set the pixel size of an open `ImageServer`."""
    builder, number = java("qupath.lib.images.servers.ImageServerMetadata$Builder"), java("java.lang.Double")
    server.setMetadata(builder(server.getMetadata()).pixelSizeMicrons(*map(number, pixel_size_um)).build())


def _read(server: Any, downsample: float, window: Window) -> Pixels:
    left, top, right, bottom = (round(edge * downsample) for edge in window)
    right, bottom = min(right, server.getWidth()), min(bottom, server.getHeight())
    request = java("qupath.lib.regions.RegionRequest").createInstance(
        server.getPath(), downsample, left, top, right - left, bottom - top
    )
    image = server.readRegion(request)
    if image is None:
        return canvas(window, 4)
    width, height = image.getWidth(), image.getHeight()
    packed = np.array(image.getRGB(0, 0, width, height, None, 0, width), "<i4")
    # QuPath paints black what was not scanned, and the corners of a rotated image.
    packed[packed & 0xFFFFFF == 0] = 0
    pixels = cv2.cvtColor(packed.view(np.uint8).reshape(height, width, 4), cv2.COLOR_BGRA2RGBA)
    # QuPath's own rounding of the size can differ by a pixel.
    size = window[2] - window[0], window[3] - window[1]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_NEAREST), np.uint8)
