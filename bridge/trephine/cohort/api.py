"""The functions behind `trephine cohort`.

`table` is `slides.csv`, its folder, or any table with a `slide` column. Input that cannot be used raises `InputError`
before anything is written. What was left out or assumed is in each result's `notes`, and in its report.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from trephine.cohort.calls import Calls, make_calls
from trephine.cohort.estimates import upper_bounds
from trephine.cohort.labels import Labels, one_each
from trephine.cohort.model_file import SavedModel, load_model, save_model
from trephine.cohort.notes import naming
from trephine.cohort.patients import Patients
from trephine.cohort.slide_table import SlideTable
from trephine.cohort.study import read_study
from trephine.cohort.summaries import calls_summary, evaluation_summary, write_summary
from trephine.errors import InputError, UsageError
from trephine.progress import Progress, silent
from trephine.reports import cohort as reports
from trephine.tables import write_table
from trephine_models.cohort.agreement import Agreement, agreement
from trephine_models.cohort.evaluation import evaluate
from trephine_models.cohort.identity import digests
from trephine_models.cohort.metrics import performance
from trephine_models.cohort.model import fit_model
from trephine_models.cohort.protocols import CLOSE_SCORES, PERMUTATIONS, SVM
from trephine_models.cohort.validation import cross_validate
from trephine_models.errors import ModelError


@dataclass(frozen=True)
class CohortResult:
    auc: float
    accuracy: float
    """Both are the linear SVM's."""
    metrics: dict[str, Any]
    """As in `metrics.json`."""
    report: Path
    notes: list[str]


@dataclass(frozen=True)
class FitResult:
    model: SavedModel
    notes: list[str]


@dataclass(frozen=True)
class PredictionResult:
    calls: Calls
    report: Path
    notes: list[str]


@dataclass(frozen=True)
class AgreementResult:
    agreement: Agreement
    report: Path
    notes: list[str]


def evaluate_cohort(
    table: Path | str,
    labels: Path | str,
    out: Path | str,
    *,
    protocol: str,
    features: str = "paper",
    clinical: Sequence[str] = (),
    permutations: int = PERMUTATIONS,
    seed: int = 0,
    note: str | None = None,
    progress: Progress = silent,
) -> CohortResult:
    """Cross-validate the protocol `mpn` or `cml`, and write `metrics.json`, `report.html` and tables into `out`.

    `features` is `paper` or `all`, and `clinical` names further columns. `note` is a banner for the report.
    """
    if permutations < 0 or seed < 0:
        raise UsageError("The number of permutations and the seed cannot be negative.")
    out = Path(out)
    study = read_study(Path(table), Path(labels), protocol, features, clinical)
    _keep_inputs([out / name for name in ("features.csv", "patients.csv", "unclassifiable.csv")], table, labels)
    evaluation = evaluate(study.cohort, study.protocol, permutations, seed, progress)
    unfitted = (name for name in study.protocol.classifiers if name not in evaluation.performances)
    notes = study.notes + naming("Could not be fitted in every fold, and are left out", unfitted)
    metrics, calls = evaluation_summary(study, evaluation, seed), None
    if len(study.unclassifiable):
        model = fit_model(study.cohort, study.protocol, evaluation.validation)
        calls = make_calls(model, study.patients, study.unclassifiable, CLOSE_SCORES)
        metrics["unclassifiable"], notes = calls_summary(calls), notes + calls.notes
    metrics |= {"note": note, "notes": notes}
    reports.write_evaluation(out / "report.html", evaluation, metrics, calls)
    write_table(out / "features.csv", evaluation.features.reset_index())
    write_table(out / "patients.csv", evaluation.patients())
    if calls:
        write_table(out / "unclassifiable.csv", calls.table())
    else:
        (out / "unclassifiable.csv").unlink(missing_ok=True)
    write_summary(out / "metrics.json", metrics)
    return CohortResult(evaluation.svm.auc, evaluation.svm.accuracy, metrics, out / "report.html", notes)


def fit_cohort(
    table: Path | str,
    labels: Path | str,
    out: Path | str,
    *,
    protocol: str,
    features: str = "paper",
    clinical: Sequence[str] = (),
    progress: Progress = silent,
) -> FitResult:
    """Fit the protocol's linear SVM on all labelled patients, and save it as the file `out`."""
    if Path(out).is_dir():
        raise UsageError(f"{out} is a folder. Name the model's file, such as {Path(out) / 'model.json'}.")
    study = read_study(Path(table), Path(labels), protocol, features, clinical)
    _keep_inputs([Path(out)], study.patients.table.path, labels)
    cohort = study.cohort
    validation = cross_validate(cohort, study.protocol.svm_only(), step=partial(progress, "Cross-validating"))
    held_out = performance(validation.scores[SVM], cohort.truth, validation.folds)
    classifier = fit_model(cohort, study.protocol, validation)
    model = SavedModel(
        classifier=classifier,
        protocol=protocol,
        provenance=study.provenance,
        clinical=[name for name in study.clinical if name in classifier.feature_names],
        counts=dict(zip(cohort.classes, cohort.counts.tolist(), strict=True)),
        auc=held_out.auc,
        auc_ci=held_out.auc_ci,
        training_digests=sorted(
            digests(pd.DataFrame(cohort.values, columns=cohort.features)[classifier.feature_names])
        ),
    )
    save_model(Path(out), model)
    return FitResult(model, study.notes + _if_unproven(model))


def predict_cohort(
    table: Path | str,
    model: Path | str,
    out: Path | str,
    *,
    labels: Path | str | None = None,
    margin: float = CLOSE_SCORES,
    project: Path | str | None = None,
    note: str | None = None,
) -> PredictionResult:
    """Score every patient of the table, and write `predictions.csv`, `.json` and `.html` into `out`.

    `labels` may give `patient`, clinical values, `histology` and `follow_up`. Two best scores closer than `margin` are
    indeterminate. With `project`, each call also becomes metadata of the slide's entry there.
    """
    if not 0 <= margin <= 1:
        raise UsageError(f"The margin is a difference of scores, from 0 to 1, not {margin}.")
    out, saved, slides = Path(out), load_model(Path(model)), SlideTable.read(Path(table))
    _keep_inputs([out / "predictions.csv", out / "predictions.json"], table, labels, model)
    known = None if labels is None else Labels.read(Path(labels), slides, numeric=saved.clinical)
    patients = Patients.join(slides, known)
    if not patients.names:
        raise InputError(f"{slides.path}: the analysis of every slide failed.")
    measured = [name for name in saved.classifier.feature_names if name not in saved.clinical]
    slides.require(measured, saved.provenance, patients.slides(patients.names), Path(model))
    values = patients.values(patients.names, measured, saved.clinical)
    calls = make_calls(saved.classifier, patients, values, margin, saved.training_digests)
    notes = _if_unproven(saved) + patients.notes + calls.notes
    reports.write_predictions(out / "predictions.html", calls, saved, margin, notes, note)
    write_table(out / "predictions.csv", calls.table())
    write_summary(out / "predictions.json", calls_summary(calls) | {"margin": margin, "note": note, "notes": notes})
    if project is not None:
        from trephine.cohort.metadata import write_calls

        write_calls(Path(project), calls, slides)
    return PredictionResult(calls, out / "predictions.html", notes)


def cohort_agreement(
    table: Path | str, labels: Path | str, out: Path | str, *, column: str = "cellularity", note: str | None = None
) -> AgreementResult:
    """Compare each slide's cellularity with `column` of `labels`, and write `agreement.csv`, `.json` and `.html`."""
    out, slides = Path(out), SlideTable.read(Path(table))
    _keep_inputs([out / "agreement.csv"], table, labels)
    known = Labels.read(Path(labels), slides, [column])
    estimated = one_each(upper_bounds(known.rows[column], known.path), known.path, "slide")
    pairs = pd.DataFrame({"trephine": slides.cellularity(), "pathologist": estimated}).drop(slides.failed).sort_index()
    notes = slides.analysis_notes() + known.notes
    notes += naming("Left out because the pathologist gives no value", pairs.index[pairs["pathologist"].isna()])
    notes += naming("Left out because cellularity could not be measured", pairs.index[pairs["trephine"].isna()])
    pairs = pairs.dropna().rename_axis("slide").assign(difference=lambda rows: rows["trephine"] - rows["pathologist"])
    provenance = slides.provenance(pairs.index)
    try:
        result = agreement(pairs["trephine"].to_numpy(), pairs["pathologist"].to_numpy())
    except ModelError as error:
        raise InputError(" ".join([f"{labels} with {slides.path}: {error}.", *notes])) from error
    reports.write_agreement(out / "agreement.html", result, pairs, notes, note)
    write_table(out / "agreement.csv", pairs.round(6).reset_index())
    write_summary(out / "agreement.json", asdict(result) | {"provenance": provenance, "note": note, "notes": notes})
    return AgreementResult(result, out / "agreement.html", notes)


def _if_unproven(model: SavedModel) -> list[str]:
    unproven = f"The model's AUC on its own cohort, {model.auc:.2f}, is not clearly above chance. Do not rely on it."
    return [unproven] if model.auc_ci[0] <= 0.5 else []


def _keep_inputs(outputs: list[Path], *inputs: Path | str | None) -> None:
    """A lab may well have called its labels `patients.csv`."""
    for output in outputs:
        if output.exists() and any(output.samefile(source) for source in inputs if source and Path(source).exists()):
            raise UsageError(f"{output} is an input, and the results would replace it. Choose another --out.")
