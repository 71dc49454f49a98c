"""`train`: fine-tune a model on a lab's labels, or make a new one."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import safetensors
import torch

from trephine.detection.engine import Engine
from trephine.errors import InputError, UsageError
from trephine.files import write_file
from trephine.progress import Progress, silent
from trephine.settings import Settings
from trephine.training.judging import judge
from trephine.training.labelled_set import load_patches, split
from trephine.training.patch import Patch
from trephine.workspaces.discovery import Inputs
from trephine_models.cmlcgan.device import choose_device
from trephine_models.cmlcgan.generator import Generator
from trephine_models.cmlcgan.presets import PRESETS, Preset
from trephine_models.cmlcgan.weights import Weights, load_weights
from trephine_models.training.batches import Batches, Source
from trephine_models.training.fine_tuning import fill_from, simulated_sample
from trephine_models.training.loop import Schedule, Trainer
from trephine_models.training.pasting import megakaryocyte_cuttings

FINE_TUNING_STEPS, FRESH_STEPS = 500, 20_000
SECONDS_BETWEEN_CHECKPOINTS = 10
REHEARSED_SECTIONS, REHEARSED_SHARE = 12, 0.2
"""Simulated marrow in each batch of a fine-tuning, against forgetting what the lab's regions happen not to hold."""


@dataclass(frozen=True)
class Trained:
    weights: Path
    scores: pd.DataFrame
    """Of each class, with `model` as `before` or `after`."""
    on_training_data: bool
    """Whether the scores are of the regions that were trained on, for want of a second patient."""
    notes: Sequence[str]


def train(
    inputs: Inputs,
    out: Path | str,
    *,
    model: Path | str | None = None,
    preset: str | None = None,
    steps: int | None = None,
    learning_rate: float = Schedule.learning_rate,
    batch_size: int = 8,
    crop_um: int = 128,
    patients: Path | str | None = None,
    mpp: float | None = None,
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    remap: Mapping[str, str] = {},
    progress: Progress = silent,
) -> Trained:
    """Fine-tune `model`, by default the shipped one, or with `preset` start afresh; write the weights to `out`.

    A run that was stopped resumes from a checkpoint beside `out` when it is asked for again in the same way.
    """
    out, device = Path(out), choose_device(device)
    if preset and (model or preset not in PRESETS):
        raise UsageError(f"--preset starts afresh, without --model, as one of: {', '.join(PRESETS)}.")
    if crop_um % 16 or crop_um < 32 or batch_size < 2 or not 0 < learning_rate < 1 or (steps is not None and steps < 1):
        raise UsageError("--crop-um is a multiple of 16 from 32, --batch-size 2 or more, --learning-rate 0 to 1.")
    if out.is_dir() or (out.exists() and not overwrite):
        raise InputError(f"{out}: exists already. Name a new weights file, or replace one with --overwrite.")
    base = None if preset else load_weights(Path(model) if model else None)
    shape = base.preset if base else PRESETS[str(preset)]
    patches = load_patches(inputs, shape, mpp=mpp, patients=patients, remap=remap, progress=progress)
    training, validation, notes = split(patches, seed)
    taught = {name for patch in training for name in patch.maps} | set(base.maps_taught if base else ())
    if not taught & set(shape.maps):
        raise InputError(f"The {shape.name} preset learns megakaryocytes and other cells, and neither is labelled.")
    notes += [] if patients else ["Each slide was taken as a patient of its own. If that is not so, give --patients."]

    engine = Engine(base, device) if base else None
    batches = Batches(_sources(training, shape, engine, seed), shape, seed, batch_size, crop_um)
    batches.cuttings.extend(
        cut for sample in batches.sources[0].samples for cut in megakaryocyte_cuttings(sample, shape)
    )
    steps = steps or (FINE_TUNING_STEPS if base else FRESH_STEPS)
    schedule = Schedule(steps, learning_rate, rare_class_losses=shape.name != "paper", freeze_statistics=bool(base))
    torch.manual_seed(seed)
    generator = Generator.from_weights(base) if base else Generator(shape)
    checkpoint = out.with_name(f"{out.name}.{_run_hash(batches, schedule, base)}.checkpoint")
    _run(Trainer(generator, shape, schedule, device), batches, checkpoint, progress)
    weights = Weights(shape, generator.tensors(), tuple(name for name in shape.maps if name in taught))
    write_file(out, weights.to_bytes())
    checkpoint.unlink(missing_ok=True)

    engines = {"before": engine, "after": Engine(weights, device)}
    lenient = Settings(min_sharpness=0)
    tables = [
        judge(e, validation or training, lenient, progress).assign(model=name) for name, e in engines.items() if e
    ]
    scores = pd.concat(tables).sort_values("class", kind="stable").set_index(["class", "model"]).reset_index()
    return Trained(out, scores, not validation, notes)


def _sources(patches: Sequence[Patch], preset: Preset, base: Engine | None, seed: int) -> list[Source]:
    samples = [patch.sample(preset) for patch in patches]
    own = Source(samples, preset, weight=1 - REHEARSED_SHARE, focus={"megakaryocyte": 0.4}, paste_chance=0.25)
    if base is None:
        return [own]
    for patch, sample in zip(patches, samples, strict=True):
        fill_from(base.network, sample, patch.maps)
    rehearsed = [simulated_sample(preset, seed + number) for number in range(REHEARSED_SECTIONS)]
    return [own, Source(rehearsed, preset, weight=REHEARSED_SHARE)]


def _run_hash(batches: Batches, schedule: Schedule, base: Weights | None) -> str:
    asked = schedule, base and base.hash, batches.preset, batches.seed, batches.size, batches.crop_um
    digest = hashlib.sha256(repr(asked).encode())
    for sample in batches.sources[0].samples:
        digest.update(sample.pixels.tobytes() + sample.maps.tobytes())
    return digest.hexdigest()[:12]


def _run(trainer: Trainer, batches: Batches, checkpoint: Path, progress: Progress) -> None:
    if checkpoint.exists():
        try:
            trainer.resume(checkpoint.read_bytes())
        except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
            raise InputError(f"{checkpoint}: is damaged. Delete it to start again.") from error
    task, saved = f"Training, resumed at step {trainer.step}" if trainer.step else "Training", -float("inf")
    for loss in trainer.run(batches):
        if not loss < float("inf"):
            raise InputError("Training diverged. Give a lower --learning-rate.")
        if time.monotonic() - saved > SECONDS_BETWEEN_CHECKPOINTS:
            write_file(checkpoint, trainer.checkpoint())
            saved = time.monotonic()
        progress(task, trainer.step, trainer.schedule.steps)
