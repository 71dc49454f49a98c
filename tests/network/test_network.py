import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import cv2
import numpy as np
import pytest
import tifffile
import torch

from marrow import section, write_slide
from support import shared
from trephine.api import Settings, analyze
from trephine.detection.engine import engine_for
from trephine_models.cmlcgan import quantising
from trephine_models.cmlcgan.architecture import generator_steps
from trephine_models.cmlcgan.device import choose_device
from trephine_models.cmlcgan.discriminator import Discriminator
from trephine_models.cmlcgan.generator import Generator, network_input
from trephine_models.cmlcgan.inference import Network
from trephine_models.cmlcgan.presets import PRESETS, SMALL
from trephine_models.cmlcgan.torch_runtime import TorchRuntime
from trephine_models.cmlcgan.weights import SHIPPED, Weights, load_weights
from trephine_models.errors import ModelError
from trephine_models.simulator.marrow import Marrow, simulate_section
from trephine_models.training import losses, scores
from trephine_models.training.batches import Batches, Source
from trephine_models.training.fine_tuning import simulated_sample
from trephine_models.training.loop import Schedule, Trainer


def test_the_paper_preset_is_unet_plus_plus_with_deep_supervision():
    steps = {step.name: step for step in generator_steps(PRESETS["paper"])}
    assert len({name[:3] for name in steps if name.startswith("x")}) == 15
    assert steps["x04_skips"].inputs == ("x00_join2", "x01_join2", "x02_join2", "x03_join2", "x04_up")
    assert steps["x40_join2"].inputs == ("x40_squeeze", "x40_layer0", "x40_layer1", "x40_layer2")
    assert steps["x40_squeeze"].channels == 512
    assert [head.shape for head in Generator(PRESETS["paper"])(torch.zeros(2, 3, 32, 48))] == [(2, 2, 32, 48)] * 4


def test_the_discriminator_and_the_optimiser_are_the_papers():
    convolutions = [layer for layer in Discriminator(2, 16).modules() if isinstance(layer, torch.nn.Conv2d)]
    assert [(c.kernel_size[0], c.stride[0], c.padding[0]) for c in convolutions] == [(3, 2, 1)] * 4 + [(3, 1, 1)]
    assert (convolutions[0].in_channels, convolutions[-1].out_channels) == (5, 1)
    for optimiser in Trainer(Generator(SMALL), SMALL, Schedule(1)).optimisers.values():
        assert (optimiser.defaults["lr"], optimiser.defaults["betas"]) == (2e-4, (0.9, 0.99))
    drawn, true, known = torch.tensor([[0.8, 0.4, 1], [1, 0, 0], [1, 1, 0]])
    assert losses.l1_loss(drawn, true, known).item() == pytest.approx(10 * 0.3)


@pytest.mark.parametrize("preset", ["shipped", "paper"])
def test_both_runtimes_draw_the_same_maps(preset):
    weights = load_weights()
    if preset == "paper":
        torch.manual_seed(0)
        generator = Generator(PRESETS[preset])
        for layer in generator.modules():
            layer.momentum = 1.0
        generator(network_input(torch.tensor(section().pixels[None, :96, :96])))
        weights = Weights(PRESETS[preset], generator.tensors(), PRESETS[preset].maps)
    pixels = section().pixels[:90, :122]
    ours = Network.load(weights, float32=True).predict(pixels)
    theirs = Network(weights.preset, weights.maps_taught, TorchRuntime(Generator.from_weights(weights), "cpu")).predict(
        pixels
    )
    assert max(np.ptp(drawn) for drawn in ours.values()) > 5
    assert max(np.abs(ours[name].astype(int) - theirs[name]).max() for name in ours) <= 1


def test_integers_draw_nearly_the_maps_of_floats():
    pixels, weights = section(1600, 3).pixels, load_weights()
    floats, integers = (Network.load(weights, float32=exact).predict(pixels) for exact in (True, False))
    assert max(np.abs(floats[name].astype(int) - integers[name]).mean() for name in floats) < 1


def marrow(kind):
    """At 0.5 µm per pixel. The real fields lie in four ways, which makes about 12,000 cells."""
    if kind == "simulated":
        return section(1600, 3).pixels
    fields = [tifffile.imread(path) for path in sorted(shared("data/marrow-fields").glob("*.tif"))]
    halved = [cv2.resize(field, (600, 600), interpolation=cv2.INTER_AREA) for field in fields]
    return np.vstack([np.hstack([np.rot90(field, turns) for field in halved]) for turns in range(4)])


@pytest.mark.parametrize(("kind", "adipocytes"), [("simulated", 0.005), ("real", 0.01)])
def test_integers_give_the_counts_of_floats(tmp_path, kind, adipocytes):
    slide, counts = write_slide(tmp_path / "a.tif", marrow(kind)), ["n_cells", "n_megakaryocytes"]
    floats, integers = (
        analyze(slide, tmp_path / str(exact), settings=Settings(float32=exact)).table.iloc[0] for exact in (True, False)
    )
    assert list(integers[counts]) == pytest.approx(list(floats[counts]), rel=0.005)
    assert integers.n_adipocytes == pytest.approx(floats.n_adipocytes, rel=adipocytes)


def test_pytorch_is_given_the_kernels_that_the_integers_have(monkeypatch):
    monkeypatch.setattr(quantising, "MAX_WEIGHT", 8)
    pixels, weights = section().pixels, load_weights()

    def centres(device, **options):
        return Network.load(weights, device, **options).predict(pixels)["centre"][32:-32, 32:-32].astype(int)

    # Any device but plain "cpu" goes to PyTorch.
    usual = centres("cpu")
    assert np.abs(centres("cpu:0") - usual).mean() < np.abs(centres("cpu:0", float32=True) - usual).mean() / 8


def test_an_engine_is_kept_unless_its_network_failed_to_load():
    kept = engine_for(load_weights(), "cpu", float32=False)
    assert kept.network is engine_for(load_weights(), "cpu", float32=False).network
    broken = replace(load_weights(), tensors={})
    failed = engine_for(broken, "cpu", float32=False)
    with pytest.raises(KeyError):
        _ = failed.network
    assert engine_for(broken, "cpu", float32=False) is not failed


def test_a_tile_is_halved_after_running_out_of_memory():
    network = Network.load(load_weights())

    def cramped(pixels):
        if pixels.size > 3 * 600_000:
            raise MemoryError
        return network.run(pixels)

    pixels = section(1024, 2, bone_share=0).pixels
    whole, halved = network.predict(pixels), replace(network, run=cramped).predict(pixels)
    assert max((np.abs(whole[name].astype(int) - halved[name]) > 10).mean() for name in whole) < 1e-3


def test_waiting_tiles_are_batched_and_the_batch_shrinks_after_running_out_of_memory():
    sizes = []

    class Cramped(torch.nn.Module):
        def forward(self, images):
            sizes.append(len(images))
            time.sleep(0.1)
            if len(images) > 2:
                raise torch.OutOfMemoryError
            return [images * 3]

    tiles = [np.full((4, 4, 3), 20 * number, np.uint8) for number in range(10)]
    alone = [TorchRuntime(Cramped(), "cpu")(tile)[0][0, 0] for tile in tiles]
    runtime = TorchRuntime(Cramped(), "cpu")
    with ThreadPoolExecutor(10) as pool:
        assert [maps[0][0, 0] for maps in pool.map(runtime, tiles)] == alone == sorted(set(alone))
    assert max(sizes) > 4
    assert max(sizes[-4:]) <= 2


@pytest.mark.parametrize("kind", ["simulated", "real"])
@pytest.mark.parametrize("device", ["cuda", "mps"])
def test_a_gpu_gives_the_cpus_counts(tmp_path, device, kind):
    try:
        choose_device(device)
    except ModelError as error:
        pytest.skip(f"NO GPU: {error}")
    slide = write_slide(tmp_path / "a.tif", marrow(kind))
    gpu, cpu = (analyze(slide, tmp_path / name, device=name).table.iloc[0] for name in (device, "cpu"))
    counts = ["n_cells", "n_megakaryocytes", "n_adipocytes"]
    assert list(gpu[counts]) == pytest.approx(list(cpu[counts]), rel=0.005)


@pytest.mark.parametrize("muon", [False, True])
def test_training_learns_and_a_resumed_run_ends_where_an_unbroken_one_does(muon):
    drawn = Batches([Source([simulated_sample(SMALL, 4)], SMALL)], SMALL, size=4, crop_um=32)

    def batches(step):
        return drawn(step % 4)

    def trainer(seed):
        torch.manual_seed(seed)
        return Trainer(Generator(SMALL), SMALL, Schedule(70, 2e-2 if muon else 5e-3, muon=muon))

    unbroken, history = trainer(0), []
    untrained = unbroken.discriminator.layers[-1].weight.clone()
    for loss in unbroken.run(batches):
        history.append(loss)
        if unbroken.step == 65:
            checkpoint = unbroken.checkpoint()
    assert np.mean(history[-8:]) < 0.8 * np.mean(history[:8])
    assert not torch.equal(untrained, unbroken.discriminator.layers[-1].weight)
    resumed = trainer(1)
    resumed.resume(checkpoint)
    assert list(resumed.run(batches)) == pytest.approx(history[65:], rel=1e-5)


def test_scores_follow_the_papers_equations():
    found, true, known = np.array([[1, 1, 1, 0, 0, 0, 0, 1], [1, 1, 0, 1, 1, 0, 0, 0], [1] * 7 + [0]], bool)
    expected = {"pixel_accuracy": 4 / 7, "iou": 2 / 5, "dice": 4 / 7}
    assert scores.pixel_scores(scores.pixel_counts(found, true, known)) == pytest.approx(expected)
    assert scores.matched(np.array([[0, 0, 1], [0, 1, 0]]), 3, 2).tolist() == [[0, 1], [1, 0]]


def test_the_simulator_is_seeded_and_its_labels_fit_its_pixels():
    first, again, other = (simulate_section(Marrow(), (600, 600), 0.5, seed) for seed in (1, 1, 2))
    assert np.array_equal(first.pixels, again.pixels)
    assert not np.array_equal(first.pixels, other.pixels)
    labels, red = first.labels, first.pixels[..., 0]
    assert red[labels.nuclei].mean() < 110
    assert red[labels.adipocytes > 0].mean() > 225
    layers = np.stack([labels.cells, labels.megakaryocytes, labels.adipocytes, labels.bone]) > 0
    assert layers.sum(axis=0).max() == 1
    assert labels.bone.mean() == pytest.approx(Marrow().bone_share, abs=0.02)


def test_the_shipped_weights_are_small():
    assert SHIPPED.stat().st_size < 10e6
