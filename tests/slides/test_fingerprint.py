import os
import shutil

import pytest

from slides.writers import picture, write_mrxs, write_pyramid
from trephine.errors import SlideError
from trephine.slides.fingerprint import fingerprint


def test_it_follows_the_pixels_and_not_the_name(tmp_path):
    pixels = picture()
    before = fingerprint(write_pyramid(tmp_path / "a.tif", [pixels]))
    assert fingerprint(shutil.copy(tmp_path / "a.tif", tmp_path / "b.tif")) == before
    pixels[100, 100, 0] += 1
    assert fingerprint(write_pyramid(tmp_path / "a.tif", [pixels])) != before


@pytest.mark.parametrize("share", [0, 0.37, 0.996])
def test_in_a_large_file_a_change_of_one_part_in_250_shows(tmp_path, share):
    path, size = tmp_path / "large.svs", 100_000_000
    path.touch()
    os.truncate(path, size)
    before = fingerprint(path)
    with path.open("rb+") as file:
        file.seek(int(share * size))
        file.write(b"x" * (size // 250))
    assert path.stat().st_size == size
    assert fingerprint(path) != before


def test_the_data_of_an_mrxs_slide_counts_and_stray_files_do_not(tmp_path):
    one, other = (write_mrxs(tmp_path / f"{step}.mrxs", picture(64, 64, step), (0, 0)) for step in (1, 2))
    before = fingerprint(one)
    assert one.read_bytes() == other.read_bytes()
    assert fingerprint(other) != before
    (tmp_path / "1/Thumbs.db").write_text("x")
    assert fingerprint(one) == before


def test_a_missing_file_is_a_slide_error(tmp_path):
    with pytest.raises(SlideError, match=r"gone\.svs"):
        fingerprint(tmp_path / "gone.svs")
