"""`trephine analyze` and `trephine measure`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from trephine.cli.console import progress_display
from trephine.cli.options import Device, DeviceOption, InputsArgument, MppOption, RemapOption, SettingsOption, remapping

if TYPE_CHECKING:
    from trephine.analysis.run import Outcome


class Method(StrEnum):
    network = "network"
    watershed = "watershed"


_Out = Annotated[Path, typer.Option(metavar="DIR", help="The results folder. Earlier results in it are kept.")]
_RoiClass = Annotated[str | None, typer.Option(metavar="NAME", help="The class of the regions to measure.")]
_Annotations = Annotated[Path | None, typer.Option(metavar="FILE", help="GeoJSON annotations of a single slide.")]
_NoWriteBack = Annotated[bool, typer.Option("--no-write-back", help="Leave the QuPath project as it is.")]


def analyze(
    inputs: InputsArgument,
    out: _Out,
    mpp: MppOption = None,
    method: Annotated[Method, typer.Option(help="CMLcGAN, or the published protocol in QuPath.")] = Method.network,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="Weights from `trephine train`.")] = None,
    roi_class: _RoiClass = None,
    annotations: _Annotations = None,
    settings: SettingsOption = None,
    device: DeviceOption = Device.auto,
    no_write_back: _NoWriteBack = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Analyse again, even over edited objects.")] = False,
    remap: RemapOption = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")] = None,
) -> None:
    """Find and measure cells, megakaryocytes, fat and bone."""
    from trephine.analysis.batch import analyze
    from trephine.settings import load_settings

    with progress_display() as progress:
        outcome = analyze(
            inputs,
            out,
            mpp=mpp,
            method=method.value,
            model=model,
            roi_class=roi_class,
            annotations=annotations,
            settings=load_settings(settings),
            device=device.value,
            write_back=not no_write_back,
            overwrite=overwrite,
            remap=remapping(remap),
            scheduler=scheduler,
            progress=progress,
        )
    _conclude(outcome)


def measure(
    inputs: InputsArgument,
    out: _Out,
    mpp: MppOption = None,
    roi_class: _RoiClass = None,
    annotations: _Annotations = None,
    settings: SettingsOption = None,
    no_write_back: _NoWriteBack = False,
    remap: RemapOption = None,
) -> None:
    """Measure the objects as they now stand, after review."""
    from trephine.analysis.review import measure
    from trephine.settings import load_settings

    with progress_display() as progress:
        outcome = measure(
            inputs,
            out,
            mpp=mpp,
            roi_class=roi_class,
            annotations=annotations,
            settings=load_settings(settings) if settings else None,
            write_back=not no_write_back,
            remap=remapping(remap),
            progress=progress,
        )
    _conclude(outcome)


def _conclude(outcome: "Outcome") -> None:
    for name, error in outcome.failed.items():
        print(f"Error: {name}: {error}", file=sys.stderr)
    print(f"{len(outcome.done)} measured, {len(outcome.failed)} failed. Results: {outcome.folder / 'index.html'}")
    if outcome.failed:
        raise typer.Exit(1)
