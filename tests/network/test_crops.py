"""What is done to a training crop leaves its labels true."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from scipy import ndimage

from marrow import section
from trephine_models.cmlcgan.presets import PRESETS, SMALL
from trephine_models.stains import from_density, optical_density
from trephine_models.training import losses
from trephine_models.training.augment import TWIN_SHIFT_PX
from trephine_models.training.batches import Batches, Source
from trephine_models.training.collage import donor_nuclei, renucleated, restyled
from trephine_models.training.fine_tuning import simulated_sample
from trephine_models.training.pasting import megakaryocyte_cuttings, paste_megakaryocytes, soiled
from trephine_models.training.samples import make_sample

SLIM = PRESETS["slim"]
MK, NUCLEUS, FAT = (SLIM.maps.index(name) for name in ("megakaryocyte", "nucleus", "adipocyte"))


@pytest.fixture(scope="module")
def sample():
    return make_sample(section().pixels, section().labels, SLIM)


@pytest.fixture(scope="module")
def cell(sample):
    return max(megakaryocyte_cuttings(sample, SLIM), key=lambda one: one.radius_um)


@pytest.mark.parametrize("preset", [SMALL, SLIM], ids=lambda preset: preset.name)
def test_a_restained_twin_learns_from_the_plain_one(preset):
    pixels, maps = Batches([Source([simulated_sample(preset, 4)], preset)], preset, size=4, crop_um=32, twins=True)(0)
    shift = TWIN_SHIFT_PX * preset.image_px_per_map_px
    plain, twin = pixels[0, :-shift, :-shift, 1].T, pixels[1, shift:, shift:, 1]
    assert 0.8 < np.corrcoef(plain.ravel(), twin.ravel())[0, 1] < 1

    def gradient(logits):
        losses.twin_loss(logits.requires_grad_(), preset.maps).backward()
        return logits.grad

    true = torch.from_numpy(maps[..., : len(preset.maps)]).permute(0, 3, 1, 2) / 32 - 4
    assert gradient(true.clone()).abs().max() < 1e-8
    true[1::2] += 1
    assert not gradient(true)[::2].any()
    assert (true.grad[1::2, :, TWIN_SHIFT_PX:, TWIN_SHIFT_PX:] > 0).all()


def test_dirt_lies_on_glass_or_in_fat_and_is_no_cell(sample):
    rng = np.random.default_rng(0)
    for dirty in (soiled(rng, sample, SLIM) for _ in range(5)):
        speck = sample.pixels[..., 1].astype(int) - dirty.pixels[..., 1] > 40
        assert speck.sum() > 100
        assert np.median(sample.pixels[speck]) > 200
        assert np.array_equal(dirty.maps, sample.maps)


def test_a_collage_keeps_the_cell_and_labels_its_new_nucleus(sample, cell):
    made = renucleated(np.random.default_rng(0), cell, donor_nuclei(sample, SLIM), SLIM).sample
    (outline, old), (same, new) = (np.moveaxis(one.targets[..., 1:3] > 127, 2, 0) for one in (cell.sample, made))
    assert np.array_equal(outline, same)
    assert np.array_equal(old[~outline], new[~outline])
    red = made.pixels[::2, ::2, 0]
    assert red[new & ~old].mean() < red[old & ~new].mean() - 20


def test_restyling_changes_the_cytoplasm_alone(cell):
    rng, targets = np.random.default_rng(0), cell.sample.targets
    cytoplasm = (targets[..., MK] > 0) & (targets[..., NUCLEUS] < 255)
    for made in (restyled(rng, cell, SLIM).sample for _ in range(8)):
        change = cv2.absdiff(made.pixels, cell.sample.pixels)[::2, ::2].max(axis=2)
        assert change[cytoplasm].mean() > 3
        assert not change[~ndimage.binary_dilation(cytoplasm, np.ones((3, 3)))].any()
        assert np.array_equal(made.maps, cell.sample.maps)


def pasted(sample, cell):
    """Crops that had no megakaryocyte, with the cell pasted in."""
    rng, source = np.random.default_rng(0), Source([sample], SLIM)
    crops = [crop for crop in (source.crop(rng, 128) for _ in range(150)) if not crop.targets[..., MK].any()]
    for crop in crops:
        paste_megakaryocytes(rng, crop, [cell], SLIM)
    return [crop for crop in crops if (crop.targets[..., MK] > 127).sum() > 200]


def test_a_pasted_cell_takes_the_hue_of_its_new_marrow(sample, cell):
    def blueness(one):
        cytoplasm = (one.targets[..., MK] > 250) & (one.targets[..., NUCLEUS] == 0)
        red, green, _ = optical_density(one.pixels)[::2, ::2][cytoplasm].T
        return np.median(red) / np.median(green)

    density = optical_density(cell.sample.pixels)
    tinted = [replace(cell.sample, pixels=from_density(density * np.float32([red, 1, 1]))) for red in (0.75, 1.4)]
    pink, blue = (np.median([blueness(crop) for crop in pasted(sample, replace(cell, sample=one))]) for one in tinted)
    assert blueness(tinted[1]) / blueness(tinted[0]) > 1.8
    assert blue / pink < 1.25


def test_a_pasted_cell_often_lies_against_fat(sample):
    rng, small = np.random.default_rng(0), min(megakaryocyte_cuttings(sample, SLIM), key=lambda one: one.radius_um)
    touching = []
    for host in (sample.part(0, 0, 200, 200) for _ in range(60)):
        host.targets[:] = 0
        host.targets[150:170, 20:40, FAT] = 255
        paste_megakaryocytes(rng, host, [small], SLIM)
        touching.append(host.targets[148:172, 18:42, MK].any())
    assert np.mean(touching) > 0.35
