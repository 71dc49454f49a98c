"""Repeated, stratified cross-validation, with everything that learns inside the folds."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import sklearn
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from trephine_models.cohort.classifiers import scores_of
from trephine_models.cohort.cohort import Cohort, Floats, Indices
from trephine_models.cohort.metrics import class_aucs
from trephine_models.cohort.protocols import SVM, Protocol
from trephine_models.cohort.selection import select, usable
from trephine_models.errors import ModelError

Step = Callable[[int, int], None]
"""Called with the steps done and the steps in all."""

PERMUTED_REPEATS = 3


@dataclass(frozen=True)
class Validation:
    folds: Indices
    """Repeats by patients: the fold in which each was held out."""
    scores: dict[str, Floats]
    """For each classifier, repeats by patients by classes, from the fold that did not train on the patient."""
    selected: NDArray[np.bool_]
    """Folds by features."""
    nothing_passed: int
    """The number of folds."""


def cross_validate(cohort: Cohort, protocol: Protocol, seed: int = 0, step: Step | None = None) -> Validation:
    check_cohort(cohort, protocol)
    with threadpool_limits(1):  # On matrices this small, threads only wait for each other.
        return _cross_validate(cohort, protocol, seed, step)


def permutation_p(
    cohort: Cohort, protocol: Protocol, permutations: int, seed: int = 0, step: Step | None = None
) -> float:
    """How often shuffled diagnoses give the linear SVM an AUC as high as the true ones, selection included."""
    brief = replace(protocol.svm_only(), repeats=min(protocol.repeats, PERMUTED_REPEATS))

    def auc(truth: Indices) -> float:
        result = _cross_validate(replace(cohort, truth=truth), brief, seed, None)
        return float(
            np.average(class_aucs(result.scores[SVM], truth, result.folds).mean(axis=0), weights=cohort.counts)
        )

    random = np.random.default_rng([seed, 1])
    with threadpool_limits(1):
        observed, as_high = auc(cohort.truth), 0
        for done in range(permutations):
            as_high += auc(random.permutation(cohort.truth)) >= observed - 1e-12
            if step:
                step(done + 1, permutations)
    return (as_high + 1) / (permutations + 1)


def check_cohort(cohort: Cohort, protocol: Protocol) -> None:
    small = [
        f"{name!r} has {count} ({', '.join(np.array(cohort.patients)[cohort.truth == index])})"
        for index, (name, count) in enumerate(zip(cohort.classes, cohort.counts, strict=True))
        if count < protocol.folds
    ]
    if small:
        raise ModelError(
            f"{protocol.folds} folds need {protocol.folds} patients with each diagnosis, and {'; '.join(small)}. "
            "Correct the spelling, add patients, or take these out of the labels"
        )
    if not usable(cohort.values).any():
        raise ModelError("no feature can be used: each is constant, or missing in more than half of the patients")


def _cross_validate(cohort: Cohort, protocol: Protocol, seed: int, step: Step | None) -> Validation:
    values, truth = cohort.values, cohort.truth
    random = np.random.default_rng(seed)
    folds = np.array([_dealt(truth, protocol.folds, random) for _ in range(protocol.repeats)])
    scores = {name: np.empty((*folds.shape, len(cohort.classes))) for name in protocol.classifiers}
    selected = np.zeros((protocol.repeats * protocol.folds, len(cohort.features)), bool)
    nothing_passed = 0
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        for index, (repeat, fold) in enumerate(np.ndindex(protocol.repeats, protocol.folds)):
            held_out = folds[repeat] == fold
            selection = select(values[~held_out], truth[~held_out], protocol)
            selected[index, selection.columns] = True
            nothing_passed += selection.nothing_passed
            ready = selection.apply(values)
            for name in protocol.classifiers:
                scores[name][repeat, held_out] = scores_of(
                    name, ready[~held_out], truth[~held_out], ready[held_out], index
                )
            if step:
                step(index + 1, len(selected))
    return Validation(folds, scores, selected, nothing_passed)


def _dealt(truth: Indices, count: int, random: np.random.Generator) -> Indices:
    """Deal the patients to the folds like cards, class by class, in a random order within each."""
    folds = np.empty_like(truth)
    folds[np.lexsort((random.random(len(truth)), truth))] = np.arange(len(truth)) % count
    return folds
