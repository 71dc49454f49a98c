"""Keeping what a model already knows while it learns from a few new labels."""

from collections.abc import Collection

import numpy as np

from trephine_models.cmlcgan.inference import Network
from trephine_models.cmlcgan.presets import Preset
from trephine_models.simulator.marrow import Marrow, simulate_section
from trephine_models.stains import standard_colouring
from trephine_models.training.samples import Sample, make_sample

SIMULATED_SIDE_UM = 320


def fill_from(network: Network, sample: Sample, labelled: Collection[str]) -> None:
    """Where a map that is not in `labelled` is unknown, make what `network` draws the target.

    Leaving such a map out of the loss is not enough, for the layers that it shares with the others would drift.
    """
    for name, drawn in network.predict(sample.pixels).items():
        if name not in labelled:
            channel = network.preset.maps.index(name)
            np.copyto(sample.targets[..., channel], drawn, where=sample.known[..., channel] < 128)
            sample.known[..., channel] = 255


def simulated_sample(preset: Preset, seed: int) -> Sample:
    side = round(SIMULATED_SIDE_UM / preset.pixel_size_um)
    section = simulate_section(Marrow.random(np.random.default_rng(seed)), (side, side), preset.pixel_size_um, seed)
    pixels = standard_colouring(section.pixels)(section.pixels) if preset.standard_colour else section.pixels
    return make_sample(pixels, section.labels, preset)
