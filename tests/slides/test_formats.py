import os

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from marrow import area, section
from slides.writers import noise, picture, write_dicom, write_mrxs, write_ndpi, write_pyramid
from support import shared
from trephine.api import analyze
from trephine.errors import SlideError
from trephine.objects.geojson import write_features
from trephine.slides.open import open_slide, slide_stem

PIXELS = picture()
PLANES = np.moveaxis(PIXELS, 2, 0)
DEEP = PIXELS.astype(np.uint16)


def whole(path):
    with open_slide(path) as slide:
        return slide.read((0, 0, *slide.size_px), slide.size_px)


def tiff(pixels=PIXELS, **options):
    return lambda path: tifffile.imwrite(path, pixels, **{"photometric": "rgb", **options})


def several(*images, **options):
    def write(path):
        with tifffile.TiffWriter(path, ome=True) as writer:
            for name, pixels in images:
                writer.write(pixels, photometric="rgb", metadata={"Name": name, **options})

    return write


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("one-strip.tif", tiff()),
        ("strips.TIFF", tiff(compression="lzw", rowsperstrip=7, predictor=True)),
        ("tiles.tif", tiff(compression="zstd", tile=(64, 48))),
        ("raw-tiles.btf", tiff(tile=(64, 64), bigtiff=True)),
        ("planes.tif", tiff(PLANES, planarconfig="separate")),
        ("planes.ome.tif", tiff(PLANES, planarconfig="separate", tile=(64, 64), compression="zlib")),
        ("with-label.ome.tif", several(("label image", noise(400, 400)), ("40x", PIXELS))),
        ("16-bit.tif", tiff(DEEP * 257, byteorder=">")),
        ("12-bit.tif", tiff(DEEP * 16, compression="zlib")),
        ("opaque.tif", tiff(np.dstack([PIXELS, np.full((200, 300), 255, np.uint8)]), extrasamples=["unassalpha"])),
        ("photo.PNG", lambda path: Image.fromarray(PIXELS).save(path)),
        ("16-bit.png", lambda path: path.write_bytes(imagecodecs.png_encode(DEEP * 257))),
        ("really a png, é.jpg", lambda path: Image.fromarray(PIXELS).save(path, "PNG")),
    ],
)
def test_lossless_files_give_their_pixels(tmp_path, name, write):
    write(tmp_path / name)
    assert np.array_equal(whole(tmp_path / name), PIXELS)
    with open_slide(tmp_path / name) as slide:
        assert np.array_equal(slide.read((70, 33, 270, 190), (200, 157)), PIXELS[33:190, 70:270])
        assert (slide.pixel_size_um, slide.scanned((30, 20))) == (None, None)


@pytest.mark.parametrize("name", ["palette.tif", "palette.png"])
def test_a_palette_gives_its_colours(tmp_path, name):
    image = Image.fromarray(PIXELS).quantize(256)
    image.save(tmp_path / name)
    assert np.array_equal(whole(tmp_path / name), image.convert("RGB"))


def test_exif_rotation_is_ignored_as_qupath_ignores_it(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(tmp_path / "photo.JPG", quality=95, exif=exif)
    assert np.abs(whole(tmp_path / "photo.JPG").astype(int) - PIXELS).mean() < 2


@pytest.mark.parametrize("name", ["straight.png", "straight.tif", "premultiplied.tif"])
def test_transparent_is_white_and_unscanned(tmp_path, name):
    alpha = np.repeat(np.array([0, 153, 255], np.uint8), 100)[None, :, None].repeat(200, axis=0)
    colour = (PIXELS * (alpha / 255 if name.startswith("pre") else alpha > 0)).round().astype(np.uint8)
    if name.startswith("pre"):
        tiff(np.dstack([colour, alpha]), extrasamples=["assocalpha"])(tmp_path / name)
    else:
        Image.fromarray(np.dstack([colour, alpha])).save(tmp_path / name)
    assert np.abs(whole(tmp_path / name) - (255 - (255 - PIXELS) * (alpha / 255))).max() <= 1.5
    with open_slide(tmp_path / name) as slide:
        assert slide.scanned((6, 2)).tolist() == [[False] * 2 + [True] * 4] * 2


def test_tiles_that_were_never_written_are_white_and_unscanned(tmp_path):
    tiles = iter([picture(64, 64), None, picture(64, 64), picture(64, 64)])
    tiff(tiles, shape=(128, 128, 3), dtype="uint8", tile=(64, 64), compression="jpeg")(tmp_path / "sparse.tif")
    assert (whole(tmp_path / "sparse.tif")[:64, 64:] == 255).all()
    with open_slide(tmp_path / "sparse.tif") as slide:
        assert slide.scanned((2, 2)).tolist() == [[True, False], [True, True]]


def test_mrxs_is_cropped_to_its_bounds_as_in_qupath(tmp_path):
    pixels = picture(256, 256)
    path = write_mrxs(tmp_path / "slide.mrxs", pixels, first_tile=(4, 6), holes=[(6, 8), (6, 9), (7, 8), (7, 9)])
    pixels[128:, 128:] = 255
    assert np.array_equal(whole(path), pixels)
    with open_slide(path) as slide:
        assert slide.pixel_size_um == (0.25, 0.26)
        assert np.abs(slide.read((0, 0, 128, 128), (64, 64)).astype(int) - picture(64, 64, 2)).max() <= 1
        assert np.argwhere(~slide.scanned((2, 2))).tolist() == [[1, 1]]
    path.with_suffix("").rename(tmp_path / "elsewhere")
    with pytest.raises(SlideError, match=r"slide\.mrxs.*folder `slide`"):
        whole(path)


def test_ndpi_gives_its_pixels_and_pixel_size_at_every_scale(tmp_path):
    path = write_ndpi(tmp_path / "slide.NDPI", picture(1024, 512), 0.25)
    with open_slide(path) as slide:
        assert (slide.size_px, slide.pixel_size_um) == ((1024, 512), (0.25, 0.25))
        for step in 1, 2, 4, 8:
            size = 1024 // step, 512 // step
            assert np.abs(slide.read((0, 0, 1024, 512), size).astype(int) - picture(*size, step)).mean() < 1.5
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(SlideError, match=r"slide\.NDPI.*truncated"):
        whole(path)


def test_a_dicom_series_is_one_slide_whichever_of_its_files_are_named(tmp_path):
    folder, pixels = tmp_path / "slides", section().pixels
    _, small = write_dicom(folder / "a", pixels, 0.5)
    write_dicom(folder / "b", pixels[::-1], 0.5)
    (folder / "broken.dcm").write_bytes(b"not DICOM")
    write_features(small.with_suffix(".geojson"), [area((0, 0, 200, 400))])
    assert np.array_equal(whole(small), pixels)
    for number, named in enumerate([folder, sorted(folder.glob("*.dcm"))]):
        table = analyze(named, tmp_path / str(number)).table.set_index("slide")
        assert dict(table.status) == {"a-0": "ok", "b-0": "ok", "broken": "failed"}
        assert (table.mpp["a-0"], table.roi_area_mm2["a-0"]) == pytest.approx((0.5, 0.02))
    assert list(analyze(small, tmp_path / "0").table.slide) == ["a-0", "b-0", "broken"]


@pytest.mark.parametrize(
    ("name", "pixel_size"),
    [
        ("aperio-skin.svs", 0.499),
        ("aperio-no-pixel-size.svs", None),
        ("fatty-core-40x.tif", 0.2528),
        ("bone-and-fat-20x.tif", 0.5),
    ],
)
def test_real_slides_give_openslides_pixels(name, pixel_size):
    path = shared(f"data/slides/{name}")
    with open_slide(path) as slide, openslide.OpenSlide(path) as reference:
        assert slide.size_px == reference.dimensions
        assert slide.pixel_size_um == (pixel_size and pytest.approx((pixel_size, pixel_size)))
        left, top = (side // 32 * 16 for side in slide.size_px)
        box = left, top, left + 512, top + 512
        expected = np.asarray(reference.read_region((left, top), 0, (512, 512)))[..., :3].astype(int)
        assert np.abs(slide.read(box, (512, 512)) - expected).max() <= 1
        for step in 2, 4:  # Stored levels have been compressed once more.
            averaged = expected.reshape(512 // step, step, 512 // step, step, 3).mean((1, 3))
            assert np.abs(slide.read(box, averaged.shape[:2]) - averaged).mean() < (0.5 if "skin" in name else 7)


def test_aperios_jpeg_2000_in_ycbcr(tmp_path):
    pixels = picture(256, 256)
    tile = imagecodecs.jpeg2k_encode(np.asarray(Image.fromarray(pixels).convert("YCbCr")), codecformat="j2k", mct=False)
    options = {"shape": pixels.shape, "dtype": "uint8", "tile": (256, 256), "compression": 33003, "metadata": None}
    tiff(iter([tile]), description="Aperio Image Library\n|MPP = 0.25", **options)(tmp_path / "a.svs")
    assert np.abs(whole(tmp_path / "a.svs").astype(int) - pixels).max() <= 4


def dpi(value, unit="INCH"):
    return tiff(resolution=(value, value), resolutionunit=unit)


@pytest.mark.parametrize(
    ("name", "write", "expected"),
    [
        *(("a.tif", dpi(value), None) for value in (1, 72, 96, 300, 1200, 2400, 9600)),
        ("a.tif", dpi(37.795, "CENTIMETER"), None),
        ("a.tif", dpi(40000, "NONE"), None),
        ("a.tif", dpi(50800), (0.5, 0.5)),
        ("a.tif", dpi(1250, "CENTIMETER"), (8, 8)),
        ("a.tif", tiff(resolution=(40000, 20000), resolutionunit="CENTIMETER"), (0.25, 0.5)),
        ("a.tif", tiff(imagej=True, resolution=(4, 4), metadata={"unit": "micron"}), (0.25, 0.25)),
        ("a.svs", tiff(tile=(64, 64), metadata=None, description="Aperio Image Library\n|MPP = 0,2527"), (0.2527,) * 2),
        (
            "a.ome.tif",
            several(("a", PIXELS), PhysicalSizeX=250, PhysicalSizeXUnit="nm", PhysicalSizeY=0.3),
            (0.25, 0.3),
        ),
        ("a.ome.tif", several(("a", PIXELS), PhysicalSizeX=352.78, PhysicalSizeY=352.78), None),
        ("a.png", lambda path: Image.fromarray(PIXELS).save(path, dpi=(96, 96)), None),
        ("a.png", lambda path: Image.fromarray(PIXELS).save(path, dpi=(50800, 50800)), (0.5, 0.5)),
        ("a.jpg", lambda path: Image.fromarray(PIXELS).save(path, dpi=(72, 72)), None),
    ],
)
def test_pixel_size(tmp_path, name, write, expected):
    write(tmp_path / name)
    with open_slide(tmp_path / name) as slide:
        assert slide.pixel_size_um == (expected and pytest.approx(expected))


def cut(write):
    def write_half(path):
        write(path)
        os.truncate(path, path.stat().st_size // 2)

    return write_half


def claiming(**tags):
    def write(path):
        tiff(compression="zlib", rowsperstrip=200)(path)
        with tifffile.TiffFile(path, mode="r+") as file:
            for name, value in tags.items():
                file.pages[0].tags[name].overwrite(value, dtype="I")

    return write


def huge_jpeg(path):
    data = bytearray(imagecodecs.jpeg_encode(PIXELS))
    at = data.index(b"\xff\xc0") + 5
    data[at : at + 4] = b"\xea\x60" * 2
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.tif", tiff(PIXELS[..., 0], photometric="minisblack"), "greyscale"),
        ("a.png", lambda path: Image.fromarray(PIXELS[..., 0]).save(path), "greyscale"),
        ("a.jpg", lambda path: Image.fromarray(PIXELS[..., 0]).convert("RGB").save(path), "greyscale"),
        ("a.ome.tif", tiff(PLANES, photometric="minisblack", metadata={"axes": "CYX"}), "3 separate channels"),
        ("a.tif", tiff(PIXELS * np.array([0, 1, 1], np.uint8) // 3 + 2), "fluorescence"),
        ("a.ome.tif", tiff(np.stack([PIXELS] * 4), metadata={"axes": "ZYXS"}), "z-stack of 4"),
        ("a.tif", tiff(np.stack([PIXELS] * 2), metadata=None), "stack of 2"),
        ("a.tif", tiff(PIXELS.astype(np.float32)), "float32"),
        ("a.ome.tif", several(("one", PIXELS), ("two", PIXELS[:150])), "holds 2 images"),
        ("a.tif", cut(tiff()), "truncated"),
        ("a.tif", cut(lambda path: Image.fromarray(PIXELS).save(path, compression="tiff_lzw")), "truncated"),
        ("a.tif", cut(lambda path: write_pyramid(path, [PIXELS, PIXELS[::2, ::2]], compression="jpeg")), "truncated"),
        ("a.png", cut(lambda path: Image.fromarray(PIXELS).save(path)), "truncated"),
        ("a.jpg", cut(lambda path: Image.fromarray(PIXELS).save(path)), "truncated"),
        ("a.tif", claiming(ImageWidth=2_000_000), "outside the limits"),
        ("a.tif", claiming(ImageWidth=900_000), "stored in one piece"),
        ("a.jpg", huge_jpeg, "stored in one piece"),
        ("a.svs", lambda path: path.write_text("<html>Sign in</html>"), "not a slide"),
        ("a.svs", lambda path: path.touch(), "empty"),
        ("a.svs", lambda path: None, "does not exist"),
        ("a.svs", lambda path: path.mkdir(), "cannot be read"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, capfd, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(SlideError, match=f"{name}: .*{cause}"):
        whole(tmp_path / name)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(("name", "cause"), [("cells-gray16.tif", "greyscale"), ("cells-2z.ome.tif", "z-stack")])
def test_qupaths_own_test_images_are_refused(name, cause):
    with pytest.raises(SlideError, match=cause):
        whole(shared(f"data/qupath-files/{name}"))


@pytest.mark.parametrize("size", [(1024, 1024), (256, 256)])
def test_a_file_cut_short_or_wiped_while_it_is_open_is_an_error(tmp_path, size):
    path = write_pyramid(tmp_path / "a.tif", [noise(1024, 1024)], compression="jpeg")
    length = path.stat().st_size
    with open_slide(path) as slide:
        for new_length, cause in (length // 2, "truncated while"), (length, "damaged"):
            os.truncate(path, new_length)
            with pytest.raises(SlideError, match=f"a.tif: .*{cause}"):
                slide.read((0, 0, 1024, 1024), size)


def test_a_slide_whose_data_vanishes_is_an_error(tmp_path):
    path = write_mrxs(tmp_path / "a.mrxs", picture(960, 960), first_tile=(0, 0))
    with open_slide(path) as slide:
        (tmp_path / "a/Data0000.dat").unlink()
        with pytest.raises(SlideError, match=r"a\.mrxs: .*Data0000"):
            slide.read((0, 0, 960, 960), (960, 960))


def test_stems():
    names = ["x.ome.tif", "x.OME.TIFF", "x.SVS", "x.1.ndpi", "chrome.png"]
    assert [slide_stem(name) for name in names] == ["x", "x", "x", "x.1", "chrome"]
