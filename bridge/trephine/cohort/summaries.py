"""Results as JSON, for programs."""

from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import orjson

from trephine.cohort.calls import Calls
from trephine.cohort.study import Study
from trephine.files import write_file
from trephine_models.cohort.evaluation import Evaluation

FORMAT_VERSION = 1


def write_summary(path: Path, summary: dict[str, Any]) -> None:
    """NaN becomes null."""
    content = {"format_version": FORMAT_VERSION, "trephine_version": version("trephine"), **summary}
    write_file(path, orjson.dumps(content, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))


def evaluation_summary(study: Study, evaluation: Evaluation, seed: int) -> dict[str, Any]:
    cohort, protocol, svm = study.cohort, study.protocol, evaluation.svm
    return {
        "protocol": protocol.name,
        "auc": svm.auc,
        "auc_ci": svm.auc_ci,
        "auc_sd": svm.auc_sd,
        "accuracy": svm.accuracy,
        "accuracy_ci": svm.accuracy_ci,
        "accuracy_sd": svm.accuracy_sd,
        "micro_f1": svm.accuracy,  # With one call per patient, the two are the same number.
        "g_mean": svm.g_mean,
        "g_mean_ci": svm.g_mean_ci,
        "permutation_p": evaluation.permutation_p,
        "permutations": evaluation.permutations,
        "n_patients": len(cohort.patients),
        "n_slides": len(study.patients.slides(cohort.patients)),
        "slides_taken_as_independent": study.patients.slides_are_independent,
        "classes": {
            name: {"patients": int(count), "auc": auc, "auc_ci": interval}
            for name, count, auc, interval in zip(
                cohort.classes, cohort.counts, svm.class_aucs, svm.class_auc_cis, strict=True
            )
        },
        "confusion_matrix": svm.confusion.tolist(),
        "classifiers": {
            name: {"auc": one.auc, "auc_ci": one.auc_ci, "accuracy": one.accuracy, "accuracy_ci": one.accuracy_ci}
            for name, one in evaluation.performances.items()
        },
        "selection_frequency": evaluation.features["selected"].to_dict(),
        "folds": protocol.folds,
        "repeats": protocol.repeats,
        "folds_where_nothing_passed": evaluation.validation.nothing_passed,
        "seed": seed,
        "provenance": study.provenance,
    }


def calls_summary(calls: Calls) -> dict[str, Any]:
    return {
        "predictions": [asdict(one) for one in calls.predictions],
        "concordance": {name: asdict(one) for name, one in calls.concordance.items()},
    }
