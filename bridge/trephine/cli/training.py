"""`trephine train`, `evaluate` and `compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trephine.cli.console import progress_display
from trephine.cli.options import Device, DeviceOption, MppOption, RemapOption, SeedOption, SettingsOption, remapping

if TYPE_CHECKING:
    import pandas as pd

_Inputs = Annotated[
    list[Path],
    typer.Argument(metavar="INPUT...", help="QuPath projects, slides with GeoJSON, or folders of images and masks."),
]
_Folder = Annotated[Path, typer.Option(metavar="DIR", help="Where to write the scores.")]
_Model = Annotated[Path | None, typer.Option(metavar="FILE", help="Weights, in place of the shipped ones.")]
_Patients = Annotated[Path | None, typer.Option(metavar="FILE", help="A table with the columns slide and patient.")]


def train(
    inputs: _Inputs,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The weights file to write.")],
    model: _Model = None,
    preset: Annotated[str | None, typer.Option(metavar="slim|paper", help="Start afresh, with this network.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="500 to fine-tune, 20000 afresh.")] = None,
    learning_rate: float = 2e-4,
    batch_size: int = 8,
    crop_um: Annotated[int, typer.Option(help="The side of a training crop.")] = 128,
    patients: _Patients = None,
    mpp: MppOption = None,
    seed: SeedOption = 0,
    device: DeviceOption = Device.auto,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the weights file if it exists.")] = False,
    remap: RemapOption = None,
) -> None:
    """Fine-tune the model on your own labels, or train a new one."""
    from trephine.training.train import train

    with progress_display() as progress:
        trained = train(
            inputs,
            out,
            model=model,
            preset=preset,
            steps=steps,
            learning_rate=learning_rate,
            batch_size=batch_size,
            crop_um=crop_um,
            patients=patients,
            mpp=mpp,
            seed=seed,
            device=device.value,
            overwrite=overwrite,
            remap=remapping(remap),
            progress=progress,
        )
    print(*trained.notes, sep="\n")
    flattering = "On the training regions, which flatters the model; there is no second patient to validate on:"
    print(flattering if trained.on_training_data else "On the validation regions:")
    _show(trained.scores)
    print(f"Weights: {trained.weights}")


def evaluate(
    inputs: _Inputs,
    out: _Folder,
    model: _Model = None,
    mpp: MppOption = None,
    settings: SettingsOption = None,
    device: DeviceOption = Device.auto,
    remap: RemapOption = None,
) -> None:
    """Score a model on labelled regions."""
    from trephine.settings import load_settings
    from trephine.training.evaluate import evaluate

    with progress_display() as progress:
        table = evaluate(
            inputs,
            out,
            model=model,
            mpp=mpp,
            settings=load_settings(settings),
            device=device.value,
            remap=remapping(remap),
            progress=progress,
        )
    _show(table)
    print(f"Scores, and overlays with false objects in red and missed ones in blue: {out}")


def compare(
    inputs: _Inputs,
    out: _Folder,
    folds: Annotated[int, typer.Option(min=2, help="By patient.")] = 3,
    steps: Annotated[int, typer.Option(min=1, help="For each network in each fold.")] = 400,
    size: Annotated[str, typer.Option(metavar="small|paper", help="The paper's size needs a GPU.")] = "small",
    patients: _Patients = None,
    mpp: MppOption = None,
    seed: SeedOption = 0,
    device: DeviceOption = Device.auto,
    remap: RemapOption = None,
) -> None:
    """Cross-validate CMLcGAN against seven other networks."""
    from trephine.training.compare import compare

    with progress_display() as progress:
        table = compare(
            inputs,
            out,
            folds=folds,
            steps=steps,
            size=size,
            patients=patients,
            mpp=mpp,
            seed=seed,
            device=device.value,
            remap=remapping(remap),
            progress=progress,
        )
    _show(table)
    print(f"Tables: {out}")


def _show(table: "pd.DataFrame") -> None:
    print(table.round(3).astype(object).fillna("–").to_string(index=False))
