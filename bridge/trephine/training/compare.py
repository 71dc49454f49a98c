"""`compare`: the CMLcGAN paper's Table 1, on any labelled set."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from trephine.errors import UsageError
from trephine.objects import classes
from trephine.progress import Progress, silent
from trephine.tables import write_table
from trephine.training.labelled_set import folds as patient_folds
from trephine.training.labelled_set import load_patches
from trephine.workspaces.discovery import Inputs
from trephine_models.cmlcgan.device import choose_device
from trephine_models.cmlcgan.inference import LIKELY, Network
from trephine_models.cmlcgan.presets import PRESETS, SMALL
from trephine_models.cmlcgan.torch_runtime import TorchRuntime
from trephine_models.training import scores
from trephine_models.training.baselines import CONTENDERS
from trephine_models.training.batches import Batches, Source
from trephine_models.training.loop import Schedule, Trainer
from trephine_models.training.pasting import megakaryocyte_cuttings

SIZES = {"small": (SMALL, 3e-3, 8, 64), "paper": (PRESETS["paper"], Schedule.learning_rate, 16, 128)}
"""The preset, learning rate, batch size and crop in µm."""


def compare(
    inputs: Inputs,
    out: Path | str,
    *,
    folds: int = 3,
    steps: int = 400,
    size: str = "small",
    patients: Path | str | None = None,
    mpp: float | None = None,
    seed: int = 0,
    device: str = "auto",
    remap: Mapping[str, str] = {},
    progress: Progress = silent,
) -> pd.DataFrame:
    """Train eight networks on the same batches in each fold, and score their pixels on the patients held out.

    Writes `folds.csv`, and `comparison.csv` with the mean and its standard error over the folds, which is returned.
    """
    if size not in SIZES or folds < 2 or steps < 1:
        raise UsageError(f"Compare with 2 or more folds and 1 or more steps, at the size {' or '.join(SIZES)}.")
    (preset, learning_rate, batch_size, crop_um), device = SIZES[size], choose_device(device)
    patches = load_patches(inputs, preset, mpp=mpp, patients=patients, remap=remap, progress=progress)
    kinds = [kind for kind in (classes.MEGAKARYOCYTE, classes.MYELOID_CELL) if any(kind in p.labelled for p in patches)]
    if not kinds:
        raise UsageError("The comparison is on megakaryocytes and other cells, and neither is labelled.")
    samples, rows = [(patch.patient, patch.sample(preset)) for patch in patches], []
    for fold, held_out in enumerate(patient_folds(patches, folds, seed), 1):
        training = [sample for patient, sample in samples if patient not in held_out]
        cuttings = [cutting for sample in training for cutting in megakaryocyte_cuttings(sample, preset)]
        source = Source(training, preset, focus={"megakaryocyte": 0.4}, paste_chance=0.4)
        batches = Batches([source], preset, seed + fold, batch_size, crop_um, cuttings)
        for name, (build, adversary) in CONTENDERS.items():
            torch.manual_seed(seed + fold)
            trainer = Trainer(build(preset), preset, Schedule(steps, learning_rate, adversary), device)
            for _ in trainer.run(batches):
                progress(f"Fold {fold} of {folds}: {name}", trainer.step, steps)
            network = Network(preset, preset.maps, TorchRuntime(trainer.network, device))
            tested = [(s, network.predict(s.pixels)) for patient, s in samples if patient in held_out]
            for kind in kinds:
                channel = preset.maps.index(map_name := classes.MAP_NAMES[kind])
                counts = [
                    scores.pixel_counts(
                        maps[map_name] >= LIKELY, s.targets[..., channel] >= LIKELY, s.known[..., channel] >= LIKELY
                    )
                    for s, maps in tested
                ]
                row = {"network": name, "class": kind, "fold": fold, "held_out": ", ".join(sorted(held_out))}
                rows.append(row | scores.pixel_scores(np.sum(counts, axis=0)))
            write_table(Path(out) / "folds.csv", pd.DataFrame(rows))
    table = (
        pd.DataFrame(rows)
        .groupby(["class", "network"], sort=False)[["pixel_accuracy", "iou", "dice"]]
        .agg(["mean", "sem"])
    )
    table.columns = [f"{score}_{statistic}".removesuffix("_mean") for score, statistic in table.columns]
    table = table.reset_index().sort_values("class", kind="stable")
    write_table(Path(out) / "comparison.csv", table)
    return table
