"""Choosing, filling and scaling features, from training patients alone."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special, stats

from trephine_models.cohort.cohort import Floats, Indices
from trephine_models.cohort.protocols import SIGNIFICANCE, Protocol


def usable(values: Floats) -> NDArray[np.bool_]:
    """Which features half of the patients or more have, and differ in by more than rounding."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return (np.isnan(values).mean(axis=0) <= 0.5) & (high - low > 1e-9 * np.maximum(abs(low), abs(high)))


def p_values(values: Floats, truth: Indices, by_rank: bool) -> Floats:
    """Whether each feature differs between classes, among the patients who have it; NaN if it cannot be tested.

    Both tests are functions of the share of the variance that lies between classes: of the values for the t-test and
    ANOVA, and of their ranks for Kruskal-Wallis, ties allowed for. That gives all features in one pass.
    """
    present = ~np.isnan(values)
    data = stats.rankdata(np.where(present, values, np.inf), axis=0) if by_rank else values
    members = (truth == np.unique(truth)[:, None]).astype(float)
    counts, n = members @ present, present.sum(axis=0)
    groups = (counts > 0).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        centred = np.where(present, data - np.where(present, data, 0).sum(axis=0) / n, 0)
        share = (((members @ centred) ** 2 / np.maximum(counts, 1)).sum(axis=0) / (centred**2).sum(axis=0)).clip(0, 1)
        if by_rank:
            p = special.chdtrc(groups - 1, (n - 1) * share)
        else:
            p = special.fdtrc(groups - 1, n - groups, share / (1 - share) * (n - groups) / (groups - 1))
    return np.where(usable(values) & (groups > 1), p, np.nan)


@dataclass(frozen=True)
class Selection:
    columns: Indices
    """Empty only if no feature can be tested."""
    medians: Floats
    means: Floats
    scales: Floats
    nothing_passed: bool
    """No feature was significant, so the one with the smallest p stands in."""

    def apply(self, values: Floats) -> Floats:
        return standardised(values[:, self.columns], self.medians, self.means, self.scales)


def standardised(values: Floats, medians: Floats, means: Floats, scales: Floats) -> Floats:
    return (np.where(np.isnan(values), medians, values) - means) / scales


def select(values: Floats, truth: Indices, protocol: Protocol) -> Selection:
    p = p_values(values, truth, protocol.by_rank)
    ranked = np.argsort(p, kind="stable")[: np.count_nonzero(~np.isnan(p))]
    count = protocol.best or int(np.count_nonzero(p < SIGNIFICANCE))
    columns = np.sort(ranked[: max(count, 1)])
    chosen = values[:, columns]
    medians = np.array([np.median(column[~np.isnan(column)]) for column in chosen.T])
    filled = np.where(np.isnan(chosen), medians, chosen)
    return Selection(columns, medians, filled.mean(axis=0), filled.std(axis=0), not count or not len(columns))
