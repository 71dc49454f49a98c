"""`trephine leukocytes`."""

import os
import sys
from collections.abc import Collection, Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from trephine.cli.console import progress_display
from trephine.cli.options import RemapOption, remapping

app = typer.Typer(help="Type the white cells of blood smears.", no_args_is_help=True, rich_markup_mode=None)

MOST_WORKERS = 4
"""By default. Each holds its own copy of the libraries."""


class NetworkName(StrEnum):
    extended = "extended"
    leuko_a = "leukoA"
    leuko_b = "leukoB"


_Labelled = Annotated[
    list[Path],
    typer.Argument(
        metavar="INPUT...",
        help="A folder with a sub-folder of images per type, or slides or a project with a class per type.",
    ),
]
_Folder = Annotated[Path, typer.Option(metavar="DIR", help="The results folder.")]
_Mpp = Annotated[float | None, typer.Option(metavar="F", help="µm per pixel. Without one, red cells give the scale.")]


@app.command()
def classify(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUT...", help="Images, slides, folders or a project.")],
    out: _Folder,
    cropped: Annotated[bool, typer.Option("--cropped", help="Each image holds one centred cell.")] = False,
    network: Annotated[NetworkName, typer.Option(case_sensitive=False, help="The Bayesian network.")] = (
        NetworkName.extended
    ),
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="From `trephine leukocytes train`.")] = None,
    mpp: _Mpp = None,
    roi_class: Annotated[str | None, typer.Option(metavar="NAME", help="The class of the regions to count.")] = None,
    no_write_back: Annotated[bool, typer.Option("--no-write-back", help="Leave the QuPath project as it is.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace edited cells, after saving them.")] = False,
    remap: RemapOption = None,
    workers: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"Processes for --cropped. Default: one per core, up to {MOST_WORKERS}."),
    ] = None,
) -> None:
    """Find and type white cells, and make a differential count."""
    from trephine.leukocytes.api import classify_leukocytes

    with progress_display() as progress:
        count = classify_leukocytes(
            inputs,
            out,
            cropped=cropped,
            network=network.value,
            model=model,
            mpp=mpp,
            roi_class=roi_class,
            write_back=not no_write_back,
            overwrite=overwrite,
            remap=remapping(remap),
            workers=workers or min(_cores(), MOST_WORKERS),
            progress=progress,
        )
    for one in count.differential:
        print(f"{one.label:<14}{one.count:>6}{one.share:>8.1%}  (95% CI {one.ci_low:.1%} to {one.ci_high:.1%})")
    print(f"Report: {count.report}")
    _conclude(count.notes, count.failed.values())


@app.command()
def train(
    inputs: _Labelled,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The model file to write.")],
    mpp: _Mpp = None,
    credit: Annotated[str, typer.Option(metavar="TEXT", help="Whose cells these are; reports show it.")] = "",
    remap: RemapOption = None,
) -> None:
    """Fit the networks to your own labelled cells."""
    from trephine.leukocytes.api import train_leukocytes

    with progress_display() as progress:
        done = train_leukocytes(inputs, out, mpp=mpp, credit=credit, remap=remapping(remap), progress=progress)
    sizes = ", ".join(f"{size} {name}" for name, size in zip(done.model.types, done.model.cells, strict=True))
    print(f"Fitted to {sizes}.\nModel: {out}")
    _conclude(done.labelled.notes, done.labelled.errors)


@app.command()
def evaluate(
    inputs: _Labelled,
    out: _Folder,
    model: Annotated[str | None, typer.Option(metavar="FILE", help="Score this model, or `shipped`, instead.")] = None,
    mpp: _Mpp = None,
    remap: RemapOption = None,
) -> None:
    """Cross-validate the three networks on labelled cells."""
    from trephine.leukocytes.api import evaluate_leukocytes

    with progress_display() as progress:
        done = evaluate_leukocytes(inputs, out, model=model, mpp=mpp, remap=remapping(remap), progress=progress)
    for network, one in done.scores.items():
        print(
            f"{network}: balanced accuracy {one.balanced_accuracy:.3f} on {one.cells} cells; "
            f"{one.labelled_share:.1%} got a label and {one.wrong_share:.1%} a wrong one."
        )
    print(f"Report: {done.report}")
    _conclude(done.labelled.notes, done.labelled.errors)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _conclude(notes: Iterable[str], errors: Collection[str]) -> None:
    for line in *(f"Note: {note}" for note in notes), *(f"Error: {error}" for error in errors):
        print(line, file=sys.stderr)
    if errors:
        raise typer.Exit(1)
