"""One protocol, run on one cohort."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from trephine_models.cohort.cohort import Cohort, Floats
from trephine_models.cohort.metrics import Performance, performance
from trephine_models.cohort.protocols import SVM, Protocol
from trephine_models.cohort.selection import p_values
from trephine_models.cohort.validation import Validation, cross_validate, permutation_p


@dataclass(frozen=True)
class Evaluation:
    cohort: Cohort
    protocol: Protocol
    validation: Validation
    performances: dict[str, Performance]
    """Without any classifier that could not be fitted in every fold."""
    permutations: int
    permutation_p: float | None
    features: pd.DataFrame
    """By name, the most telling first: `selected` (share of the folds), `missing` (share of the patients), `p`, and
    with more than two classes `p A vs B`. The tests use all patients: they describe, and select nothing."""

    @property
    def svm(self) -> Performance:
        return self.performances[SVM]

    def patients(self) -> pd.DataFrame:
        """Each patient's diagnosis, and how the linear SVM called them while they were held out."""
        classes, calls = np.array(self.cohort.classes), self.validation.scores[SVM].argmax(axis=2)
        shares = {f"called_{name}": (calls == index).mean(axis=0) for index, name in enumerate(classes)}
        return pd.DataFrame({"patient": self.cohort.patients, "diagnosis": classes[self.cohort.truth], **shares})


def evaluate(
    cohort: Cohort, protocol: Protocol, permutations: int, seed: int, progress: Callable[[str, int, int], None]
) -> Evaluation:
    validation = cross_validate(cohort, protocol, seed, partial(progress, "Cross-validating"))
    performances = {
        name: performance(scores, cohort.truth, validation.folds)
        for name, scores in validation.scores.items()
        if np.isfinite(scores).all()
    }
    p = permutation_p(cohort, protocol, permutations, seed, partial(progress, "Permuting")) if permutations else None
    features = pd.DataFrame(
        {
            "selected": validation.selected.mean(axis=0),
            "missing": np.isnan(cohort.values).mean(axis=0),
            "p": p_values(cohort.values, cohort.truth, protocol.by_rank),
            **(pairwise_p_values(cohort) if len(cohort.classes) > 2 else {}),
        },
        index=pd.Index(cohort.features, name="feature"),
    )
    return Evaluation(
        cohort, protocol, validation, performances, permutations, p, features.sort_values(["p", "feature"])
    )


def pairwise_p_values(cohort: Cohort) -> dict[str, Floats]:
    """Mann-Whitney tests of each feature between each pair of classes, with Holm's correction over the pairs."""
    pairs = list(combinations(range(len(cohort.classes)), 2))
    p = np.full((len(pairs), len(cohort.features)), np.nan)
    for feature, column in enumerate(cohort.values.T):
        groups = [column[(cohort.truth == index) & ~np.isnan(column)] for index in range(len(cohort.classes))]
        for row, (a, b) in enumerate(pairs):
            if len(groups[a]) and len(groups[b]) and np.ptp(np.concatenate([groups[a], groups[b]])):
                p[row, feature] = stats.mannwhitneyu(groups[a], groups[b]).pvalue
        order = np.argsort(p[:, feature])
        p[order, feature] = np.maximum.accumulate(p[order, feature] * np.arange(len(pairs), 0, -1)).clip(max=1)
    return {f"p {cohort.classes[a]} vs {cohort.classes[b]}": row for (a, b), row in zip(pairs, p, strict=True)}
