"""`trephine cohort`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from trephine.cli.console import progress_display
from trephine_models.cohort.protocols import CLOSE_SCORES, PERMUTATIONS

app = typer.Typer(help="Classify patients from a table of slides.", no_args_is_help=True, rich_markup_mode=None)


class ProtocolName(StrEnum):
    mpn = "mpn"
    cml = "cml"


class FeatureSet(StrEnum):
    paper = "paper"
    all = "all"


Table = Annotated[Path, typer.Argument(help="slides.csv, its folder, or any table with a `slide` column.")]
Diagnoses = Annotated[Path, typer.Option(help="CSV or xlsx with `slide`, `diagnosis` and optionally `patient`.")]
Folder = Annotated[Path, typer.Option(help="Folder for the results.")]
Protocol = Annotated[ProtocolName, typer.Option(case_sensitive=False, help="Which paper's study to follow.")]
Features = Annotated[FeatureSet, typer.Option(case_sensitive=False, help="The paper's features, or every measurement.")]
Clinical = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="A further feature, such as age. May be repeated.")
]


@app.command()
def evaluate(
    table: Table,
    labels: Diagnoses,
    protocol: Protocol,
    out: Folder,
    features: Features = FeatureSet.paper,
    clinical: Clinical = None,
    permutations: Annotated[int, typer.Option(min=0, help="For the p-value; 0 leaves it out.")] = PERMUTATIONS,
    seed: Annotated[int, typer.Option(min=0, help="Of the folds and permutations.")] = 0,
) -> None:
    """Cross-validate a classifier on labelled patients."""
    from trephine.cohort.api import evaluate_cohort

    with progress_display() as progress:
        result = evaluate_cohort(
            table,
            labels,
            out,
            protocol=protocol.value,
            features=features.value,
            clinical=clinical or (),
            permutations=permutations,
            seed=seed,
            progress=progress,
        )
    _show(result.notes)
    low, high = result.metrics["auc_ci"]
    print(
        f"Linear SVM on {result.metrics['n_patients']} patients: AUC {result.auc:.3f} "
        f"(95% CI {low:.2f} to {high:.2f}), accuracy {result.accuracy:.3f}.\nReport: {result.report}"
    )


@app.command()
def fit(
    table: Table,
    labels: Diagnoses,
    protocol: Protocol,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    features: Features = FeatureSet.paper,
    clinical: Clinical = None,
) -> None:
    """Fit a classifier on all labelled patients and save it."""
    from trephine.cohort.api import fit_cohort

    with progress_display() as progress:
        result = fit_cohort(
            table,
            labels,
            out,
            protocol=protocol.value,
            features=features.value,
            clinical=clinical or (),
            progress=progress,
        )
    _show(result.notes)
    print(f"Fitted on {sum(result.model.counts.values())} patients; cross-validated AUC {result.model.auc:.3f}.")
    print(f"Model: {out}")


@app.command()
def predict(
    table: Table,
    model: Annotated[Path, typer.Option(help="A file from `trephine cohort fit`.")],
    out: Folder,
    labels: Annotated[
        Path | None, typer.Option(help="A table with `slide` and any of `patient`, `histology`, `follow_up`.")
    ] = None,
    margin: Annotated[float, typer.Option(help="Two best scores closer than this are indeterminate.")] = CLOSE_SCORES,
    project: Annotated[Path | None, typer.Option(help="A QuPath project whose entries get the calls.")] = None,
) -> None:
    """Score new or unclassifiable patients."""
    from trephine.cohort.api import predict_cohort

    result = predict_cohort(table, model, out, labels=labels, margin=margin, project=project)
    _show(result.notes)
    for prediction in result.calls.predictions:
        print(f"{prediction.patient}\t{prediction.call}")
    for name, one in result.calls.concordance.items():
        print(f"Concordance with {name.replace('_', '-')}: {one.agree} of {one.compared}.")
    print(f"Report: {result.report}")


@app.command()
def agreement(
    table: Table,
    labels: Annotated[Path, typer.Option(help="A table with `slide` and the pathologist's cellularity.")],
    out: Folder,
    column: Annotated[str, typer.Option(help="The column that holds it.")] = "cellularity",
) -> None:
    """Compare measured cellularity with a pathologist's."""
    from trephine.cohort.api import cohort_agreement

    result = cohort_agreement(table, labels, out, column=column)
    _show(result.notes)
    found = result.agreement
    print(f"{found.n} slides: ICC {found.icc:.3f}, bias {100 * found.bias:+.1f} points, K-S p {found.ks_p:.3g}.")
    print(f"Report: {result.report}")


def _show(notes: list[str]) -> None:
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
