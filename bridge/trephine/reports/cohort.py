"""The reports of `trephine cohort`."""

from pathlib import Path
from typing import Any

import pandas as pd

from trephine.cohort.calls import Calls
from trephine.cohort.model_file import SavedModel
from trephine.reports import cohort_plots
from trephine.reports.page import write_page
from trephine_models.cohort.agreement import Agreement
from trephine_models.cohort.evaluation import Evaluation
from trephine_models.cohort.protocols import CLOSE_SCORES, SIGNIFICANCE
from trephine_models.morphometry.columns import COLUMNS

_LISTED_FEATURES = 25
_PLOTTED_FEATURES = 9
_CONTROLS = ("control", "normal", "healthy", "benign", "reactive", "no")


def write_evaluation(path: Path, evaluation: Evaluation, metrics: dict[str, Any], calls: Calls | None) -> None:
    features, classes = evaluation.features, evaluation.cohort.classes
    ranked = features.sort_values("selected", ascending=False, kind="stable")
    plotted = list(ranked.index[: min(max((ranked["selected"] >= 0.5).sum(), 1), _PLOTTED_FEATURES)])
    disease = min(range(len(classes)), key=lambda index: classes[index].casefold().startswith(_CONTROLS))
    compared = len(evaluation.performances) > 1
    write_page(
        path,
        "cohort_evaluation.html",
        note=metrics["note"],
        notes=metrics["notes"],
        metrics=metrics,
        evaluation=evaluation,
        classes=classes,
        test=evaluation.protocol.test_name(len(classes)),
        significance=SIGNIFICANCE,
        features=ranked.head(_LISTED_FEATURES).to_dict("index"),
        pairs=[name for name in features if name.startswith("p ")] if len(classes) <= 4 else [],
        meanings={name: column.meaning for name, column in COLUMNS.items()},
        roc=cohort_plots.roc_by_class(evaluation),
        disease=classes[disease],
        classifiers_roc=cohort_plots.roc_by_classifier(evaluation, disease) if compared else None,
        boxplots=cohort_plots.boxplots(evaluation, plotted),
        calls=calls,
        margin=CLOSE_SCORES,
    )


def write_predictions(
    path: Path, calls: Calls, model: SavedModel, margin: float, notes: list[str], note: str | None
) -> None:
    write_page(path, "cohort_predictions.html", calls=calls, model=model, margin=margin, notes=notes, note=note)


def write_agreement(path: Path, result: Agreement, pairs: pd.DataFrame, notes: list[str], note: str | None) -> None:
    plots = cohort_plots.agreement_plots(result, pairs)
    rows = list(pairs.itertuples())
    write_page(path, "cohort_agreement.html", result=result, pairs=rows, plots=plots, notes=notes, note=note)
