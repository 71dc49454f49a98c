import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from marrow import found, write_slide
from support import shared
from trephine.api import analyze
from trephine_models.cmlcgan.inference import Network
from trephine_models.cmlcgan.presets import PRESETS, SMALL
from trephine_models.cmlcgan.second_look import look_again

WHOLE = 0, 0, 150, 120


def copying(preset, change=lambda red: red):
    """A network whose every map is the image's red, and the list of the images that it has seen."""
    seen, shrink = [], 1 / preset.image_px_per_map_px

    def run(pixels):
        seen.append(pixels)
        red = cv2.resize(pixels[..., 0], None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        return [change(red).copy() for _ in preset.maps]

    return Network(preset, preset.maps, run), seen


def picture(preset, *cells):
    """Grainy, with a disc for each (x, y, radius, level) in map pixels."""
    red = np.zeros(WHOLE[:1:-1], np.uint8)
    for x, y, radius, level in cells:
        cv2.circle(red, (x, y), radius, level, -1)
    red += np.random.default_rng(0).integers(0, 5, red.shape, np.uint8)
    return np.dstack([red.repeat(preset.image_px_per_map_px, 0).repeat(preset.image_px_per_map_px, 1)] * 3)


@given(st.sampled_from([PRESETS["slim"], SMALL]), st.integers(0, 149), st.integers(0, 119))
def test_every_pose_comes_back_to_its_place_even_at_the_edge(preset, x, y):
    (network, seen), pixels = copying(preset), picture(preset, (x, y, 12, 150))
    maps = network.predict(pixels)
    before = maps["megakaryocyte"].copy()
    look_again(network, pixels, maps, WHOLE, min_area_um2=0)
    assert len(seen) == 5
    assert np.array_equal(maps["megakaryocyte"], before)


def test_an_answer_that_depends_on_the_pose_gives_way_to_the_mean():
    def dimmed_below_a_mark(red):
        return np.where(np.roll(red, 14, axis=0) > 240, red // 5, red)

    pixels = picture(SMALL, (70, 60, 6, 200))
    pixels[44:49, 68:73] = 250
    network, _ = copying(SMALL, dimmed_below_a_mark)
    maps = network.predict(pixels)
    assert maps["megakaryocyte"][60, 70] == pytest.approx(40, abs=1)
    look_again(network, pixels, maps, WHOLE, min_area_um2=70)
    assert maps["megakaryocyte"][60, 70] == pytest.approx((2 * 40 + 6 * 202) / 8, abs=3)
    assert maps["cell"][60, 70] == pytest.approx(40, abs=1)


@pytest.mark.parametrize(
    ("cells", "own", "poses"),
    [
        ([(70, 60, 12, 250)], WHOLE, 0),
        ([(70, 60, 6, 250)], WHOLE, 4),
        ([(70, 60, 4, 150)], WHOLE, 0),
        ([(70, 60, 12, 15)], WHOLE, 0),
        ([(70, 60, 12, 40)], WHOLE, 2),
        ([(70, 60, 12, 250), (90, 60, 9, 150)], WHOLE, 4),
        ([(30, 60, 9, 150), (120, 60, 9, 150)], (0, 0, 64, 120), 4),
    ],
    ids=["certain", "certain but small", "a speck", "unlikely", "faint", "beside a certain one", "one in another tile"],
)
def test_only_doubtful_cells_cost_a_second_look(cells, own, poses):
    (network, seen), pixels = copying(SMALL), picture(SMALL, *cells)
    look_again(network, pixels, network.predict(pixels), own, min_area_um2=130)
    assert sum(len(image) // image.shape[1] for image in seen[1:]) == poses


@pytest.mark.parametrize(
    ("radius", "min_area_um2", "poses"),
    [(9, 130, 4), (9, 230, 8), (16, 130, 8)],
    ids=["on its rim", "on whether it is large enough", "on much of it"],
)
def test_poses_that_disagree_are_all_drawn(radius, min_area_um2, poses):
    def without_its_lower_rim(red):
        return np.minimum(red, np.roll(red, -(radius // 8), axis=0))

    (network, seen), pixels = copying(SMALL, without_its_lower_rim), picture(SMALL, (70, 60, radius, 200))
    look_again(network, pixels, network.predict(pixels), WHOLE, min_area_um2)
    assert sum(len(image) // image.shape[1] for image in seen[1:]) == poses


def test_small_cells_keep_their_confidence_when_the_slide_is_turned(tmp_path):
    for name in "graz_0002_01", "graz_0002_02":
        field = tifffile.imread(shared(f"data/marrow-fields/{name}.tif"))
        confidences = []
        for turns in range(4):
            slide = write_slide(tmp_path / f"{name}-{turns}.tif", np.rot90(field, turns), mpp=0.25)
            analyze(slide, tmp_path / "out")
            (cell,) = found(tmp_path / "out" / slide.stem, "Megakaryocyte")
            confidences.append(cell.measurements["Trephine: Confidence"])
        assert np.ptp(confidences) < 0.02
