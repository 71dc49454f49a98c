"""How well held-out scores fit the diagnoses."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from trephine_models.cohort.cohort import Floats, Indices

Interval = tuple[float, float]
Z_95 = 1.959964
FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Performance:
    """Means over the repeats. Intervals are 95% score intervals for this many patients."""

    auc: float
    """One class against the rest, weighted by the classes' sizes."""
    auc_ci: Interval
    auc_sd: float
    """Between repeats, which says how much the dealing matters and nothing about other patients."""
    class_aucs: list[float]
    class_auc_cis: list[Interval]
    accuracy: float
    accuracy_ci: Interval
    accuracy_sd: float
    g_mean: float
    g_mean_ci: Interval
    confusion: Floats
    """Diagnoses by calls, in patients."""
    roc_mean: Floats
    """Classes by `FALSE_POSITIVE_RATES`: the sensitivity."""
    roc_sd: Floats
    """Between folds."""


def performance(scores: Floats, truth: Indices, folds: Indices) -> Performance:
    """`scores` is repeats by patients by classes, and `folds` repeats by patients."""
    counts = np.bincount(truth)
    aucs = class_aucs(scores, truth, folds)
    weighted = np.average(aucs, axis=1, weights=counts)
    intervals = [auc_interval(auc, n, len(truth) - n) for auc, n in zip(aucs.mean(axis=0), counts, strict=True)]
    low, high = np.average(intervals, axis=0, weights=counts)
    calls = scores.argmax(axis=2)
    accuracies = (calls == truth).mean(axis=1)
    accuracy = float(accuracies.mean())
    accuracy_ci = share_interval(accuracy, len(truth))
    confusion = np.bincount((truth * len(counts) + calls).ravel(), minlength=len(counts) ** 2) / len(calls)
    curves = np.array([_roc(*pair) for pair in _positives_and_negatives(scores, truth, folds)])
    curves = curves.reshape(-1, len(counts), len(FALSE_POSITIVE_RATES))
    return Performance(
        auc=float(weighted.mean()),
        auc_ci=(float(low), float(high)),
        auc_sd=float(weighted.std(ddof=1)),
        class_aucs=aucs.mean(axis=0).tolist(),
        class_auc_cis=intervals,
        accuracy=accuracy,
        accuracy_ci=accuracy_ci,
        accuracy_sd=float(accuracies.std(ddof=1)),
        g_mean=_micro_g_mean(accuracy, len(counts)),
        g_mean_ci=(_micro_g_mean(accuracy_ci[0], len(counts)), _micro_g_mean(accuracy_ci[1], len(counts))),
        confusion=confusion.reshape(len(counts), -1),
        roc_mean=curves.mean(axis=0),
        roc_sd=curves.std(axis=0, ddof=1),
    )


def class_aucs(scores: Floats, truth: Indices, folds: Indices) -> Floats:
    """Repeats by classes: the mean AUC of the folds.

    Scores of different folds come from different models, and pooling them would bias the AUC downwards.
    """
    aucs = [
        (np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")).mean()
        / (2 * len(negatives))
        for positives, negatives in _positives_and_negatives(scores, truth, folds)
    ]
    return np.reshape(aucs, (len(folds), -1, scores.shape[2])).mean(axis=1)


def _positives_and_negatives(scores: Floats, truth: Indices, folds: Indices) -> Iterator[tuple[Floats, Floats]]:
    """For each repeat, fold and class: its score in that class's patients and, sorted, in the others."""
    for repeat, fold, index in np.ndindex(len(folds), folds.max() + 1, scores.shape[2]):
        held_out, column = folds[repeat] == fold, scores[repeat, :, index]
        yield column[held_out & (truth == index)], np.sort(column[held_out & (truth != index)])


def _roc(positives: Floats, negatives: Floats) -> Floats:
    """Each positive raises the curve where the threshold passes it, along a slope if it ties with negatives."""
    start, end = (1 - np.searchsorted(negatives, positives, side) / len(negatives) for side in ("right", "left"))
    return ((FALSE_POSITIVE_RATES[:, None] - start + 1e-9) / (end - start + 1e-12)).clip(0, 1).mean(axis=1)


def _micro_g_mean(accuracy: float, n_classes: int) -> float:
    """Pooled over classes, sensitivity is the accuracy, and each wrong call is one false positive."""
    return math.sqrt(accuracy * (1 - (1 - accuracy) / (n_classes - 1)))


def share_interval(share: float, n: int) -> Interval:
    """Wilson's interval."""
    return _score_interval(share, lambda p: p * (1 - p) / n)


def auc_interval(auc: float, positives: int, negatives: int) -> Interval:
    """With Hanley and McNeil's variance at the mean class size. Unlike a bootstrap it has width at an AUC of 1."""
    others = (positives + negatives) / 2 - 1
    return _score_interval(
        auc, lambda a: a * (1 - a) * (1 + others * ((1 - a) / (2 - a) + a / (1 + a))) / (positives * negatives)
    )


def _score_interval(estimate: float, variance: Callable[[float], float]) -> Interval:
    """The true values from which `estimate` is no more than 1.96 of their own standard errors away."""

    def excess(true: float) -> float:
        return abs(true - estimate) - Z_95 * math.sqrt(variance(true))

    inside = min(max(estimate, 1e-9), 1 - 1e-9)
    low = brentq(excess, 0, inside) if estimate > 0 else 0
    high = brentq(excess, inside, 1) if estimate < 1 else 1
    return float(low), float(high)
