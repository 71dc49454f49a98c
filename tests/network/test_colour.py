from pathlib import Path

import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from marrow import area, restained, section, write_slide
from support import shared
from trephine.api import analyze
from trephine.regions.scene import Scene
from trephine.slides.open import open_slide
from trephine_models.cmlcgan.presets import PRESETS
from trephine_models.cmlcgan.weights import load_weights
from trephine_models.stains import LEVELS, standard_colouring

PIXELS = section().pixels


def as_seen(path, pixels, preset="slim", roi=(0, 0, 512, 512)):
    with open_slide(write_slide(path, pixels)) as slide:
        return Scene.of(slide, [area(shapely.box(*roi))], None, None).colouring(PRESETS[preset])(pixels).astype(int)


@pytest.mark.parametrize("strengths", [(0.6, 0.6, 0.6), (1.4, 1.4, 1.4), (0.8, 1.4, 1.1), (1.3, 0.7, 1)])
def test_the_network_sees_one_colour_of_nuclei_and_of_cytoplasm(tmp_path, strengths):
    field = tifffile.imread(shared("data/marrow-fields/graz_0002_01.tif"))[::2, ::2].copy()
    changed = restained(field, strengths)

    stained = field[..., 1] < 190
    nuclei = stained & (field[..., 0] < np.quantile(field[stained, 0], 0.07))
    cytoplasm = stained & (field[..., 0] > np.quantile(field[stained, 0], 0.4))

    def difference(preset, part):
        one, other = (as_seen(tmp_path / "a.tif", pixels, preset) for pixels in (field, changed))
        return np.abs(one - other)[part].mean()

    assert difference("slim", nuclei) < 3 < difference("paper", nuclei)
    assert difference("slim", cytoplasm) < 3 < difference("paper", cytoplasm)


def test_the_rois_do_not_change_the_colour(tmp_path):
    whole, corner = (as_seen(tmp_path / "a.tif", PIXELS, roi=(0, 0, side, side)) for side in (512, 200))
    assert np.array_equal(whole, corner)


def test_glass_is_left_as_it_is_and_a_faint_wall_does_not_become_a_nucleus():
    assert np.array_equal(standard_colouring(np.full((8, 8, 3), 240, np.uint8))(PIXELS), PIXELS)
    wall = np.full((8, 8, 3), (228, 215, 228), np.uint8)
    assert standard_colouring(wall)(wall).min() > 175


@given(arrays(np.uint8, st.tuples(st.integers(1, 6), st.just(1), st.just(3))))
def test_the_standard_colours_keep_white_and_the_order_of_greys(pixels):
    greys = standard_colouring(pixels)(LEVELS)[:, 0].astype(int)
    assert greys[240].tolist() == [240] * 3
    assert np.diff(greys, axis=0).min() >= 0


def test_weights_of_format_1_keep_their_hash_and_their_colours(tmp_path):
    path = Path(__file__).with_name("weights-1.safetensors")
    assert not load_weights(path).preset.standard_colour
    row = analyze(write_slide(tmp_path / "a.tif"), tmp_path / "out", model=path).table.iloc[0]
    assert (row.status, row.model_hash) == ("ok", "ef20d795e3389cc3")
