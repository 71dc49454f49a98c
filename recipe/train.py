"""Make the shipped weights: python recipe/train.py ../shared/data WORK

Each stage starts from the one before and leaves WORK/<stage>.safetensors. A run that was stopped resumes.
A fold in `folds.json` names the patients, and the side of each slide, that the first two stages leave out.
"""

import argparse
import itertools
import json
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from real_labels import SLIDE_PIXEL_UM, field_labels, slide_labels

from trephine.files import write_file
from trephine.regions.overview import Overview
from trephine.regions.stain import tissue_patches
from trephine.slides.open import open_slide
from trephine_models.cmlcgan.generator import Generator
from trephine_models.cmlcgan.inference import Network
from trephine_models.cmlcgan.presets import PRESETS
from trephine_models.cmlcgan.weights import Weights, load_weights
from trephine_models.stains import standard_colouring
from trephine_models.training.batches import Batches, Source
from trephine_models.training.collage import donor_nuclei, renucleated, restyled
from trephine_models.training.fine_tuning import simulated_sample
from trephine_models.training.loop import Schedule, Trainer
from trephine_models.training.pasting import Cutting, megakaryocyte_cuttings
from trephine_models.training.samples import Sample, make_sample

PRESET = PRESETS["slim"]
FOLDS = json.loads(Path(__file__).with_name("folds.json").read_text())
SIMULATED_SECTIONS = 120


@dataclass(frozen=True)
class Stage:
    name: str
    schedule: Schedule
    hold_out: bool
    size: int = 8
    crop_um: int = 144


STAGES = (
    # Muon, and no adversary yet: with the paper's optimiser and rate, two cores would need a day.
    Stage("first", Schedule(5000, 1.2e-2, adversary=False, muon=True), hold_out=True, size=6, crop_um=128),
    Stage("held-out", Schedule(5000, 5e-3, adversary=False, twins=True, muon=True), hold_out=True),
    Stage("everything", Schedule(4000, 2.5e-3, adversary=False, twins=True, muon=True), hold_out=False),
    Stage("adversarial", Schedule(200, twins=True), hold_out=False),
)


def real_sample(path: Path, work: Path) -> Sample:
    cache = work / f"{path.stem}.npz"
    if not cache.exists():
        sample = make_sample(*(slide_labels(path) if path.stem in SLIDE_PIXEL_UM else field_labels(path)), PRESET)
        np.savez(cache, pixels=sample.pixels, maps=sample.maps)
    with open_slide(path) as slide:
        overview = Overview.read(slide, (SLIDE_PIXEL_UM.get(path.stem, 0.25),) * 2, [])
        colouring = standard_colouring(overview.balanced(tissue_patches(slide, overview)))
    with np.load(cache) as stored:
        return Sample(colouring(stored["pixels"]), stored["maps"])


def seen_part(slide: Sample, fold: str) -> Sample:
    height, width = slide.maps.shape[:2]
    unseen = int(width * FOLDS[fold]["share"])
    left = unseen if FOLDS[fold]["side"] == "left" else 0
    return slide.part(left, 0, left + width - unseen, height)


def mistakes(weights: Weights, slides: list[Sample]) -> dict[str, list[Sample]]:
    """The places on the slides that an earlier stage takes for a megakaryocyte, and those that it takes for bone."""
    network, side = Network.load(weights, cores=1), 768
    found: dict[str, list[Sample]] = {"megakaryocyte": [], "bone": []}
    for slide in slides:
        for top, left in itertools.product(*(range(0, extent - 96, side) for extent in slide.maps.shape[:2])):
            tile = slide.part(left, top, left + side, top + side)
            maps = network.predict(tile.pixels)
            for name, least_px in ("megakaryocyte", 30), ("bone", 300):
                channel = PRESET.maps.index(name)
                wrong = (maps[name] > 40) & (tile.targets[..., channel] == 0) & (tile.known[..., channel] == 255)
                _, _, stats, centres = cv2.connectedComponentsWithStats(wrong.astype(np.uint8))
                for x, y in (centres[1:][stats[1:, cv2.CC_STAT_AREA] > least_px] + np.array([left, top])).astype(int):
                    found[name].append(slide.part(x - 80, y - 80, x + 80, y + 80))
    return found


def cuttings(real: list[Sample], donors: list[Sample], drawn: list[Sample], seed: int) -> list[Cutting]:
    """Megakaryocytes to paste: real ones, simulated ones, and both with other real nuclei or cytoplasm."""
    rng, nuclei = np.random.default_rng(seed), [donor for sample in donors for donor in donor_nuclei(sample, PRESET)]
    real_cells, drawn_cells = (
        [cutting for sample in samples for cutting in megakaryocyte_cuttings(sample, PRESET)]
        for samples in (real, drawn)
    )

    def some(cells: list[Cutting], count: int) -> list[Cutting]:
        return [cells[index] for index in rng.integers(len(cells), size=count)]

    hosts = some([cell for cell in real_cells if cell.radius_um > 8], 1400) + some(drawn_cells, 600)
    cells = some(real_cells, 800) + some(drawn_cells, 200) + [renucleated(rng, one, nuclei, PRESET) for one in hosts]
    return [restyled(rng, cell, PRESET) if rng.random() < 0.7 else cell for cell in cells]


def batches(data: Path, work: Path, stage: Stage, fold: str, seed: int, earlier: Weights | None) -> Batches:
    paths = sorted(data.glob("marrow-fields/*.tif"))
    paths = [path for path in paths if not (stage.hold_out and path.stem.split("_")[1] in FOLDS[fold]["patients"])]
    fields = [real_sample(path, work) for path in paths]
    core, femur = (real_sample(data / "slides" / f"{name}.tif", work) for name in SLIDE_PIXEL_UM)
    if stage.hold_out:
        core, femur = seen_part(core, fold), seen_part(femur, fold)
    drawn = [simulated_sample(PRESET, 1000 * seed + index) for index in range(SIMULATED_SECTIONS)]
    pasted = {"paste_chance": 0.55, "bone_chance": 0.08, "tear_chance": 0.12}
    dirt = {"dirt_chance": 0.25 if earlier else 0}
    femur_focus = {"cell": 0.25, "adipocyte": 0.15, "bone": 0.15}
    sources = [
        Source(fields, PRESET, weight=4.4, focus={"megakaryocyte": 0.08}, **pasted, **dirt),
        Source([core], PRESET, weight=1, focus={"cell": 0.5, "adipocyte": 0.3}, paste_chance=0.25, **dirt),
        Source([femur], PRESET, weight=1.2, focus=femur_focus, paste_chance=0.05, **dirt),
        Source(drawn, PRESET, weight=1.4, focus={"megakaryocyte": 0.3}, paste_chance=0.2, tear_chance=0.12),
    ]
    if earlier:
        hard = mistakes(earlier, [core, femur]).values()
        sources += [Source(some, PRESET, weight=weight) for some, weight in zip(hard, (0.3, 0.2), strict=True) if some]
    cells, bone = cuttings([*fields, core], fields, drawn, seed), Source([femur], PRESET, focus={"bone": 1})
    return Batches(sources, PRESET, seed, stage.size, stage.crop_um, cells, bone, twins=stage.schedule.twins)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--fold", choices=FOLDS, default="a")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    cv2.setNumThreads(1)
    weights = None
    for seed, stage in enumerate(STAGES):
        result, checkpoint = (options.work / f"{stage.name}.{suffix}" for suffix in ("safetensors", "checkpoint"))
        if not result.exists():
            torch.manual_seed(seed)
            generator = Generator.from_weights(weights) if weights else Generator(PRESET)
            trainer, recent = Trainer(generator, PRESET, stage.schedule), []
            if checkpoint.exists():
                trainer.resume(checkpoint.read_bytes())
            for loss in trainer.run(batches(options.data, options.work, stage, options.fold, seed, weights)):
                recent.append(loss)
                if trainer.step % 100 == 0:
                    write_file(checkpoint, trainer.checkpoint())
                    print(f"{stage.name}: step {trainer.step}, loss {np.mean(recent[-100:]):.3f}", flush=True)
            write_file(result, Weights(PRESET, generator.tensors(), PRESET.maps).to_bytes())
        weights = load_weights(result)


if __name__ == "__main__":
    main()
