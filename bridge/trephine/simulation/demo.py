"""`demo`: the whole job, on a simulated cohort."""

from dataclasses import dataclass
from pathlib import Path

from trephine.analysis.batch import analyze
from trephine.analysis.run import Outcome
from trephine.cohort.api import evaluate_cohort
from trephine.errors import TrephineError
from trephine.progress import Progress, silent
from trephine.simulation.slides import simulate

PATIENTS, SIDE_UM, PERMUTATIONS = 18, 700, 19
NOTE = "These slides and diagnoses are simulated. The figures are no evidence of accuracy."


@dataclass(frozen=True)
class Demo:
    analysis: Outcome
    cohort: Path
    """The folder with `metrics.json` and `report.html`."""


def demo(out: Path | str = "trephine-demo", *, progress: Progress = silent) -> Demo:
    """Simulate a small cohort, analyse it with the shipped model, and cross-validate a classifier on it."""
    out = Path(out).resolve()
    slides = simulate(out / "slides", slides=PATIENTS, side_um=SIDE_UM, truth=False, progress=progress)
    analysis = analyze(slides, out / "results", progress=progress)
    for error in analysis.failed.values():
        raise TrephineError(error)
    table, labels = analysis.folder / "slides.csv", out / "slides" / "labels.csv"
    evaluate_cohort(
        table, labels, out / "cohort", protocol="mpn", permutations=PERMUTATIONS, note=NOTE, progress=progress
    )
    return Demo(analysis, out / "cohort")
