"""Decoding the tiles or strips of one TIFF page."""

import math
import threading
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from trephine.errors import SlideError
from trephine.slides.level import Level, Pixels, Window, blocks_under, canvas, downsample_of, paste
from trephine.slides.limits import check_decodable

_JPEG_SHRINKS = {2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4, 8: cv2.IMREAD_REDUCED_COLOR_8}
_ADOBE_RGB_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"
"""Tells a JPEG decoder that the samples are RGB. Aperio says so only in a TIFF tag."""
_RAW_ROWS = 32
_KEPT_BLOCK_PIXELS = 1_000_000


class PageReader:
    """Reads windows of a page. `full` is the page at full resolution, if this is not it."""

    def __init__(self, path: Path, page: TiffPage, full: "PageReader | None" = None) -> None:
        self._path, self._page, self._file = path, page, page.parent.filehandle
        self._size = page.imagewidth, page.imagelength
        self._downsample = downsample_of(full._size if full else self._size, self._size)
        self._planes = page.shaped[0]
        self._block = (page.tilewidth, page.tilelength) if page.is_tiled else (page.imagewidth, page.rowsperstrip)
        self._offsets, self._lengths = np.array(page.dataoffsets, np.int64), np.array(page.databytecounts, np.int64)
        self._check_whole()
        self._raw = page.compression == COMPRESSION.NONE and page.is_final and not page.is_tiled
        if self._raw:
            self._split_rows()
        check_decodable(path, self._block, math.ceil(page.bitspersample / 8))
        self._alpha = page.extrasamples[:1] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
        self._transparent = self._alpha or not self._lengths.all()
        self._decode = page.decode  # Made here, because making it reads from the file.
        self._kept: tuple[tuple[int, int], Pixels | None] | None = None
        self._keeping = threading.Lock()
        self._bits: int = full._bits if full else self._bits_used()

    @property
    def jpeg_shrinks(self) -> list[int]:
        page = self._page
        plain = page.compression == COMPRESSION.JPEG and page.shaped[-1] == 3 and page.bitspersample == 8
        return list(_JPEG_SHRINKS) if plain and page.is_tiled and not page.jpegheader else []

    def level(self, shrink: int = 1) -> Level:
        size = math.ceil(self._size[0] / shrink), math.ceil(self._size[1] / shrink)
        downsample = self._downsample[0] * shrink, self._downsample[1] * shrink
        block = self._block[0] // shrink, self._block[1] // shrink
        return Level(size, downsample, partial(self._read, shrink, block), block, self._transparent)

    def _check_whole(self) -> None:
        if len(self._lengths) != self._planes * self._columns * self._rows or len(self._offsets) != len(self._lengths):
            raise ValueError("its list of tiles does not fit its size")
        if (end := (self._offsets + self._lengths).max()) > self._file.size:
            raise SlideError(
                f"{self._path}: is truncated: it has {self._file.size:,} bytes of at least {end:,}. Copy it again."
            )

    def _split_rows(self) -> None:
        """Treat uncompressed pixels as short strips, since many writers put the whole image into one."""
        width, height = self._size
        row = width * self._page.shaped[-1] * self._page.bitspersample // 8
        tops = np.arange(0, height, _RAW_ROWS)
        self._block = width, _RAW_ROWS
        self._offsets = (self._offsets[0] + (np.arange(self._planes)[:, None] * height + tops) * row).ravel()
        self._lengths = np.tile(np.minimum(_RAW_ROWS, height - tops) * row, self._planes)

    @property
    def _columns(self) -> int:
        return math.ceil(self._size[0] / self._block[0])

    @property
    def _rows(self) -> int:
        return math.ceil(self._size[1] / self._block[1])

    def _bits_used(self) -> int:
        """Cameras put 10, 12 or 14 bits into 16 and seldom say so. In brightfield the brightest pixels tell."""
        if self._page.bitspersample <= 8 or self._page.photometric == PHOTOMETRIC.PALETTE:
            return 8
        stored = np.flatnonzero(self._lengths[: self._columns * self._rows])
        spread = stored[:: max(1, len(stored) // 16)]
        brightest = max((int(self._samples(int(index))[..., :3].max()) for index in spread), default=0)
        return next(bits for bits in (8, 10, 12, 14, 16) if brightest < 2**bits)

    def _read(self, shrink: int, block: tuple[int, int], window: Window) -> Pixels:
        pixels = canvas(window, 4 if self._transparent else 3)
        large = block[0] * block[1] > _KEPT_BLOCK_PIXELS
        for column, row in blocks_under(window, block):
            piece = (self._kept_block if large else self._block_pixels)(row * self._columns + column, shrink)
            if piece is not None:
                paste(pixels, window, piece, column * block[0], row * block[1])
        return pixels

    def _kept_block(self, index: int, shrink: int) -> Pixels | None:
        """An image that is one compressed strip would otherwise be decoded for every window."""
        with self._keeping:
            if self._kept is None or self._kept[0] != (index, shrink):
                self._kept = None
                self._kept = (index, shrink), self._block_pixels(index, shrink)
            return self._kept[1]

    def _block_pixels(self, index: int, shrink: int) -> Pixels | None:
        if not self._lengths[index]:
            return None
        pixels = self._as_bytes(self._samples(index)) if shrink == 1 else self._shrunk_jpeg(index, shrink)
        if self._transparent and not self._alpha:
            return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA), np.uint8)
        return pixels

    def _samples(self, index: int) -> np.ndarray:
        planes = [self._plane(index + plane * self._columns * self._rows) for plane in range(self._planes)]
        return planes[0] if len(planes) == 1 else np.dstack(planes)

    def _plane(self, index: int) -> np.ndarray:
        page, data = self._page, self._bytes(index)
        if self._raw:
            dtype = np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
            return np.frombuffer(data, dtype).reshape(-1, self._size[0], page.shaped[-1])
        return np.asarray(self._decode(data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader)[0])[0]

    def _as_bytes(self, samples: np.ndarray) -> Pixels:
        """RGB or straight RGBA, 8 bits deep."""
        page = self._page
        if page.photometric == PHOTOMETRIC.PALETTE:
            return (np.asarray(page.colormap).T >> 8).astype(np.uint8)[samples[..., 0]]
        pixels = samples[..., : 4 if self._alpha else 3]
        if pixels.itemsize > 1:
            pixels = np.minimum(pixels >> (self._bits - 8), 255).astype(np.uint8)
        if page.extrasamples[:1] == (EXTRASAMPLE.ASSOCALPHA,):
            return np.asarray(cv2.cvtColor(np.ascontiguousarray(pixels), cv2.COLOR_mRGBA2RGBA), np.uint8)
        return pixels

    def _shrunk_jpeg(self, index: int, shrink: int) -> Pixels:
        """Skips most of the inverse DCT. OpenCV offers that, and wants a complete JPEG stream for it."""
        page = self._page
        marker = _ADOBE_RGB_MARKER if page.photometric == PHOTOMETRIC.RGB and not page.is_jfif else b""
        data = self._bytes(index)
        stream = data[:2] + marker + (page.jpegtables or b"")[2:-2] + data[2:]
        pixels = cv2.imdecode(np.frombuffer(stream, np.uint8), _JPEG_SHRINKS[shrink] | cv2.IMREAD_IGNORE_ORIENTATION)
        if pixels is None:
            raise ValueError(f"tile {index} is not JPEG")
        return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB), np.uint8)

    def _bytes(self, index: int) -> bytes:
        with self._file.lock:
            self._file.seek(int(self._offsets[index]))
            data = self._file.read(int(self._lengths[index]))
        if len(data) < self._lengths[index]:
            raise SlideError(f"{self._path}: was truncated while it was being read. Copy it again.")
        return data
