"""`trephine demo` and `trephine simulate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from trephine.cli.console import progress_display
from trephine.cli.options import SeedOption

_Out = Annotated[Path, typer.Option(metavar="DIR", help="Where to write.")]


def demo(out: _Out = Path("trephine-demo")) -> None:
    """Simulate a small cohort, analyse it and classify it."""
    from trephine.simulation.demo import NOTE, demo

    with progress_display() as progress:
        made = demo(out, progress=progress)
    table, metrics = made.analysis.table, json.loads((made.cohort / "metrics.json").read_bytes())
    print(f"{len(table)} slides: {table.n_cells.sum():,} cells, {table.n_megakaryocytes.sum():,} megakaryocytes.")
    print(f"Cross-validated AUC on simulated PV, ET and pre-PMF: {metrics['auc']:.2f}")
    print(NOTE)
    print(f"Slides: {made.analysis.folder / 'index.html'}")
    print(f"Report: {made.cohort / 'report.html'}")


def simulate(
    out: _Out,
    slides: Annotated[int, typer.Option(min=1, max=1000, help="How many.")] = 6,
    side_um: Annotated[float, typer.Option(help="The side of each square slide, in µm.")] = 600,
    seed: SeedOption = 0,
) -> None:
    """Write simulated marrow slides with exact labels."""
    from trephine.simulation.slides import simulate

    with progress_display() as progress:
        simulate(out, slides=slides, side_um=side_um, seed=seed, progress=progress)
    print(f"{slides} simulated slides are in {out}, and again with all their objects in {out / 'labelled'}.")
