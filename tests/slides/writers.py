"""Slides written by the tests, whose true pixels are known."""

import struct

import cv2
import imagecodecs
import numpy as np
import pydicom
import tifffile


def waves(box, size):
    """A smooth picture, sampled at the centres of `size` pixels over `box`."""
    x = box[0] + (np.arange(size[0]) + 0.5) * (box[2] - box[0]) / size[0]
    y = box[1] + (np.arange(size[1])[:, None] + 0.5) * (box[3] - box[1]) / size[1]
    return 160 + 80 * np.dstack(np.broadcast_arrays(np.sin(x / 16), np.sin(y / 16), np.sin((x + y) / 40)))


def picture(width=300, height=200, downsample=1):
    return waves((0, 0, width * downsample, height * downsample), (width, height)).round().astype(np.uint8)


def noise(width, height):
    return np.random.default_rng(0).integers(60, 256, (height, width, 3), np.uint8)


def write_pyramid(path, levels, description=None, **options):
    options = {"tile": (128, 128), "photometric": "rgb", "metadata": None, **options}
    with tifffile.TiffWriter(path) as tiff:
        for index, level in enumerate(levels):
            tiff.write(level, subfiletype=int(index > 0), description=description, **options)
    return path


def write_mrxs(path, pixels, first_tile, holes=(), tile=64, grid=16):
    """A MIRAX slide of two levels, scanned only from `first_tile` (column, row) on, and not in `holes`."""
    whole = np.full((grid * tile, grid * tile, 3), 255, np.uint8)
    left, top = first_tile[0] * tile, first_tile[1] * tile
    whole[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
    columns, rows = (
        range(first_tile[0], (left + pixels.shape[1]) // tile),
        range(first_tile[1], (top + len(pixels)) // tile),
    )
    scanned = {(column, row) for column in columns for row in rows} - set(holes)
    data, pages, sections = b"", [], ""
    for level, step in enumerate((1, 2)):
        entries = b""
        for column, row in sorted({(x - x % step, y - y % step) for x, y in scanned}):
            part = whole[row * tile : (row + step) * tile, column * tile : (column + step) * tile]
            png = imagecodecs.png_encode(part.reshape(tile, step, tile, step, 3).mean((1, 3)).round().astype(np.uint8))
            entries += struct.pack("<4i", row * grid + column, len(data), len(png), 0)
            data += png
        pages.append(struct.pack("<2i", len(entries) // 16, 0) + entries)
        sections += (
            f"[LEVEL_{level}]\nIMAGE_CONCAT_FACTOR={level}\nOVERLAP_X=0\nOVERLAP_Y=0\nIMAGE_FORMAT=PNG\n"
            f"MICROMETER_PER_PIXEL_X={0.25 * step}\nMICROMETER_PER_PIXEL_Y={0.26 * step}\n"
            f"IMAGE_FILL_COLOR_BGR=0\nDIGITIZER_WIDTH={tile}\nDIGITIZER_HEIGHT={tile}\n"
        )
    head = b"01.02" + b"0" * 32
    table = len(head) + 8
    pointers = struct.pack("<8i", table, 0, table + 8, table + 16, 0, table + 24, 0, table + 24 + len(pages[0]))
    folder = path.with_suffix("")
    folder.mkdir()
    (folder / "Data0000.dat").write_bytes(data)
    (folder / "Index.dat").write_bytes(head + pointers + b"".join(pages))
    (folder / "Slidedat.ini").write_text(
        f"[GENERAL]\nSLIDE_VERSION=01.03\nSLIDE_ID={'0' * 32}\nIMAGENUMBER_X={grid}\nIMAGENUMBER_Y={grid}\n"
        "OBJECTIVE_MAGNIFICATION=40\nCameraImageDivisionsPerSide=1\n"
        "[HIERARCHICAL]\nHIER_COUNT=1\nNONHIER_COUNT=0\nINDEXFILE=Index.dat\nHIER_0_NAME=Slide zoom level\n"
        "HIER_0_COUNT=2\nHIER_0_VAL_0_SECTION=LEVEL_0\nHIER_0_VAL_1_SECTION=LEVEL_1\n"
        f"[DATAFILE]\nFILE_COUNT=1\nFILE_0=Data0000.dat\n{sections}"
    )
    path.write_bytes(imagecodecs.jpeg_encode(picture(16, 16)))
    return path


def write_ndpi(path, pixels, mpp):
    """Each level is one JPEG with restart markers, and a directory with 64-bit offsets follows it."""
    content, link = bytearray(b"II*\0" + bytes(8)), 4
    options = [
        cv2.IMWRITE_JPEG_RST_INTERVAL,
        16,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    ]
    for step in 1, 4:
        level = cv2.resize(pixels[..., ::-1], None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
        jpeg, start = cv2.imencode(".jpg", level, options)[1].tobytes(), len(content)
        content += jpeg + struct.pack("<2I", round(1e4 / mpp / step), 1)
        resolution, lens = start + len(jpeg), int(np.float32(40 / step).view(np.uint32))
        tags = [(256, 4, level.shape[1]), (257, 4, len(level)), (273, 4, start), (279, 4, len(jpeg))]
        tags += [
            (282, 5, resolution),
            (283, 5, resolution),
            (296, 3, 3),
            (65420, 4, 1),
            (65421, 11, lens),
            (65424, 9, 0),
        ]
        struct.pack_into("<Q", content, link, len(content))
        content += struct.pack("<H", len(tags)) + b"".join(struct.pack("<2H2I", *t[:2], 1, t[2]) for t in tags)
        link = len(content)
        content += bytes(8 + 4 * len(tags))
    path.write_bytes(content)
    return path


def write_dicom(stem, pixels, mpp, tile=128):
    """A series of two levels, `<stem>-0.dcm` and `<stem>-1.dcm`."""
    stem.parent.mkdir(exist_ok=True)
    series, paths = pydicom.uid.generate_uid(), [stem.with_name(f"{stem.name}-{level}.dcm") for level in (0, 1)]
    for path, step in zip(paths, (1, 4), strict=True):
        level, (stored, group, measures) = pixels[::step, ::step], (pydicom.Dataset() for _ in range(3))
        measures.PixelSpacing = [mpp * step / 1000] * 2
        group.PixelMeasuresSequence = [measures]
        stored.update(
            {
                "SOPClassUID": pydicom.uid.VLWholeSlideMicroscopyImageStorage,
                "SeriesInstanceUID": series,
                "ImageType": ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
                "DimensionOrganizationType": "TILED_FULL",
                "TotalPixelMatrixRows": level.shape[0],
                "TotalPixelMatrixColumns": level.shape[1],
                "SharedFunctionalGroupsSequence": [group],
            }
        )
        frames = level.reshape(len(level) // tile, tile, -1, tile, 3).swapaxes(1, 2).reshape(-1, tile, tile, 3)
        stored.set_pixel_data(frames, "RGB", 8)
        stored.NumberOfFrames = len(frames)
        stored.save_as(path, enforce_file_format=True)
    return paths
