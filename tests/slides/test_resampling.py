import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from slides.writers import noise, picture, waves, write_mrxs, write_pyramid
from trephine.slides.open import open_slide
from trephine.slides.scanner import open_scanned


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """Noise, in which any shift shows, through each reader."""
    folder, pixels = tmp_path_factory.mktemp("noise"), noise(903, 701)
    pyramid = write_pyramid(folder / "pyramid.tif", [pixels, pixels[:700:4, :900:4]])
    with ExitStack() as stack:
        yield {
            "pyramid": stack.enter_context(open_slide(pyramid)),
            "jpeg": stack.enter_context(open_slide(write_pyramid(folder / "jpeg.tif", [pixels], compression="jpeg"))),
            "mrxs": stack.enter_context(open_slide(write_mrxs(folder / "a.mrxs", pixels[:640, :832], (1, 3)))),
            "uneven levels in OpenSlide": stack.enter_context(open_scanned(pyramid)),
        }


SCALES = st.one_of(st.sampled_from([1, 1.5, 2, 0.5 / 0.2528, 0.5 / 0.499, 4, 8]), st.floats(0.4, 20))


@pytest.mark.parametrize("kind", ["pyramid", "jpeg", "mrxs", "uneven levels in OpenSlide"])
@given(SCALES, SCALES, st.integers(-60, 800), st.integers(-60, 600), st.integers(1, 99), st.integers(1, 79))
def test_tiles_join_into_exactly_the_whole(noisy, kind, across, down, left, top, cut_x, cut_y):
    def read(x0, y0, x1, y1):
        box = left + x0 * across, top + y0 * down, left + x1 * across, top + y1 * down
        return noisy[kind].read(box, (x1 - x0, y1 - y0))

    rows = [np.hstack([read(0, y0, cut_x, y1), read(cut_x, y0, 100, y1)]) for y0, y1 in ((0, cut_y), (cut_y, 80))]
    assert np.array_equal(np.vstack(rows), read(0, 0, 100, 80))


@pytest.mark.parametrize("scale", [0.5, 1, 1.011, 1.7, 1.98, 3, 4, 5.5])
@pytest.mark.parametrize("layout", ["one level", "jpeg", "sizes rounded down"])
def test_places_are_exact_to_a_tenth_of_a_pixel_in_the_far_corner(tmp_path, scale, layout):
    levels = [picture(803, 603), *([picture(200, 150, 4)] if layout == "sizes rounded down" else [])]
    options = (
        {"compression": "jpeg", "compressionargs": {"level": 100}, "subsampling": (1, 1)} if layout == "jpeg" else {}
    )
    box = np.array([780.3 - 60 * scale, 580.6 - 60 * scale, 780.3, 580.6])
    with open_slide(write_pyramid(tmp_path / "a.tif", levels, **options)) as slide:
        error = slide.read(tuple(box), (60, 60)) - waves(box, (60, 60))
    slopes = (waves(box + 0.05, (60, 60)) - waves(box - 0.05, (60, 60))) / 0.1
    assert np.abs((error * slopes).sum((0, 1)) / (slopes**2).sum((0, 1))).max() < 0.1 * max(scale, 1)
    assert np.abs(error).mean() < 1.5


@pytest.mark.parametrize("scale", [1.6, 1.9, 3.1, 9])
def test_stripes_too_fine_to_show_fade_instead_of_aliasing(tmp_path, scale):
    stripes = np.tile(np.array([[[120, 100, 140]], [[240, 220, 255]]], np.uint8), (256, 512, 1))
    with open_slide(write_pyramid(tmp_path / "a.tif", [stripes])) as slide:
        red = slide.read((20, 20, 20 + 50 * scale, 20 + 50 * scale), (50, 50))[..., 0]
    assert red.mean() == pytest.approx(180, abs=2)
    assert red.std() < (25 if scale < 1.7 else 12)  # Of 60.


@pytest.mark.parametrize(("scale", "level"), [(1, 0), (1.9, 0), (0.5 / 0.2528, 1), (3.9, 1), (3.95, 2), (16, 2)])
@pytest.mark.parametrize("ome", [False, True])
def test_the_coarsest_level_within_two_percent_is_read(tmp_path, scale, level, ome):
    levels = [np.full((512 >> index, 512 >> index, 3), (200 + index, 150, 200), np.uint8) for index in range(3)]
    path = tmp_path / "a.ome.tif" if ome else write_pyramid(tmp_path / "a.tif", levels)
    if ome:
        with tifffile.TiffWriter(path) as writer:
            for index, pixels in enumerate(levels):
                writer.write(pixels, tile=(64, 64), **({"subfiletype": 1} if index else {"subifds": 2}))
    with open_slide(path) as slide:
        assert (slide.read((0, 0, 20 * scale, 20 * scale), (20, 20))[..., 0] == 200 + level).all()


def test_off_the_image_is_white_and_does_not_bleed_in(tmp_path):
    with open_slide(write_pyramid(tmp_path / "a.tif", [np.full((99, 99, 3), 130, np.uint8)])) as slide:
        expected = np.pad(np.full((33, 33), 130), 5, constant_values=255)
        assert np.array_equal(slide.read((-15, -15, 114, 114), (43, 43))[..., 0], expected)
        assert (slide.read((500, 0, 600, 100), (9, 9)) == 255).all()


def test_threads_read_what_one_thread_reads(noisy):
    boxes = [(left, left / 2, left + 300, left / 2 + 300) for left in range(0, 600, 15)]
    for slide in noisy.values():
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(slide.read, boxes, [(150, 150)] * len(boxes)))
        assert np.array_equal(together, [slide.read(box, (150, 150)) for box in boxes])


@pytest.mark.parametrize(
    "layout", [{"tile": (256, 256), "compression": "zstd"}, {"rowsperstrip": 16, "compression": "zstd"}, {}]
)
def test_an_overview_of_one_large_level_holds_little_of_it(tmp_path, layout):
    pixels = np.tile(picture(500, 500), (10, 12, 1))
    tifffile.imwrite(tmp_path / "a.tif", pixels, **layout)
    tracemalloc.start()
    with open_slide(tmp_path / "a.tif") as slide:
        overview = slide.read((0, 0, 6000, 5000), (240, 200))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < pixels.nbytes / 5
    assert overview.mean() == pytest.approx(pixels[:500, :500].mean(), abs=0.5)
