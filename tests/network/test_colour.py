from pathlib import Path

import numpy as np
import pytest
import shapely

from marrow import area, section, write_slide
from trephine.api import analyze
from trephine.regions.scene import Scene
from trephine.slides.open import open_slide
from trephine_models.cmlcgan.presets import PRESETS
from trephine_models.cmlcgan.weights import load_weights
from trephine_models.stains import gains_to_standard, with_gains

PIXELS = section().pixels


def as_seen(path, pixels, preset="slim", roi=(0, 0, 512, 512)):
    with open_slide(write_slide(path, pixels)) as slide:
        return Scene.of(slide, [area(shapely.box(*roi))], None, None).colouring(PRESETS[preset])(pixels).astype(int)


@pytest.mark.parametrize("gains", [(0.65, 0.65, 0.65), (1.3, 1.3, 1.3), (1.1, 0.85, 0.8)])
def test_the_network_sees_one_colour_however_the_slide_is_stained(tmp_path, gains):
    changed = with_gains(PIXELS, np.array(gains, np.float32))
    assert np.abs(as_seen(tmp_path / "a.tif", PIXELS) - as_seen(tmp_path / "b.tif", changed)).mean() < 2
    plain, other = (as_seen(tmp_path / "c.tif", pixels, "paper") for pixels in (PIXELS, changed))
    assert np.abs(plain - other).mean() > 4


def test_the_rois_do_not_change_the_colour(tmp_path):
    whole, corner = (as_seen(tmp_path / "a.tif", PIXELS, roi=(0, 0, side, side)) for side in (512, 200))
    assert np.array_equal(whole, corner)


def test_glass_is_left_as_it_is_and_a_faint_wall_does_not_become_a_nucleus():
    assert gains_to_standard(np.full((8, 8, 3), 240, np.uint8)).tolist() == [1, 1, 1]
    assert gains_to_standard(np.full((8, 8, 3), (228, 215, 228), np.uint8)).max() <= 2.5


def test_weights_of_format_1_keep_their_hash_and_their_colours(tmp_path):
    path = Path(__file__).with_name("weights-1.safetensors")
    assert not load_weights(path).preset.standard_colour
    row = analyze(write_slide(tmp_path / "a.tif"), tmp_path / "out", model=path).table.iloc[0]
    assert (row.status, row.model_hash) == ("ok", "ef20d795e3389cc3")
