"""How well measured cellularity agrees with a pathologist's."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy import stats

from trephine_models.cohort.cohort import Floats
from trephine_models.cohort.metrics import Z_95, Interval
from trephine_models.errors import ModelError


@dataclass(frozen=True)
class Agreement:
    """Differences are Trephine's value minus the pathologist's, from 0 to 1."""

    n: int
    ks_statistic: float
    ks_p: float
    icc: float
    icc_ci: Interval
    bias: float
    bias_ci: Interval
    limits_of_agreement: Interval
    mean_absolute_difference: float


def agreement(measured: Floats, estimated: Floats) -> Agreement:
    n = len(measured)
    if n < 3:
        raise ModelError(f"agreement needs 3 slides with both values, and there are {n}")
    differences = measured - estimated
    bias, sd = float(differences.mean()), float(differences.std(ddof=1))
    reach = float(stats.t.ppf(0.975, n - 1)) * sd / math.sqrt(n)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # SciPy says when it turns to the asymptotic p.
        test = stats.ks_2samp(measured, estimated)
    return Agreement(
        n,
        float(test.statistic),
        float(test.pvalue),
        *icc(np.column_stack([measured, estimated])),
        bias,
        (bias - reach, bias + reach),
        (bias - Z_95 * sd, bias + Z_95 * sd),
        float(np.abs(differences).mean()),
    )


def icc(ratings: Floats) -> tuple[float, Interval]:
    """ICC(2,1) of subjects by raters, which counts a constant offset as disagreement, with its 95% interval.

    NaN where it is undefined, as when every rating is the same.
    """
    n, k = ratings.shape
    subjects, raters = k * ratings.mean(axis=1).var(ddof=1), n * ratings.mean(axis=0).var(ddof=1)
    residuals = ratings - ratings.mean(axis=1, keepdims=True) - ratings.mean(axis=0) + ratings.mean()
    error = (residuals**2).sum() / ((n - 1) * (k - 1))
    if raters + error < 1e-20:
        value = 1.0 if subjects > 1e-20 else math.nan
        return value, (value, value)
    with np.errstate(divide="ignore", invalid="ignore"):
        value = (subjects - error) / (subjects + (k - 1) * error + k * (raters - error) / n)
        a = k * value / (n * (1 - value))
        b = 1 + a * (n - 1)
        freedom = (a * raters + b * error) ** 2 / ((a * raters) ** 2 / (k - 1) + (b * error) ** 2 / ((n - 1) * (k - 1)))
        rest = k * raters + (k * n - k - n) * error
        scaled = subjects / stats.f.ppf([0.975, 0.025], n - 1, freedom)
        low, high = n * (scaled - error) / (rest + n * scaled)
    return float(value), (float(low), float(high))
