"""The plots of the cohort reports, each as a `data:` URI."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import wraps
from itertools import cycle
from typing import ParamSpec

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from trephine.reports.page import figure_uri
from trephine_models.cohort.agreement import Agreement
from trephine_models.cohort.evaluation import Evaluation
from trephine_models.cohort.metrics import FALSE_POSITIVE_RATES
from trephine_models.cohort.protocols import SVM

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f6a00", "#777777")
"""Told apart with any colour vision."""
_P = ParamSpec("_P")


def _plot(draw: Callable[_P, Figure]) -> Callable[_P, str]:
    @wraps(draw)
    def as_uri(*args: _P.args, **kwargs: _P.kwargs) -> str:
        # Names are the user's text: a $ in one starts no formula, and a letter that the font lacks is no fault.
        style = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
        with matplotlib.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.simplefilter("ignore", UserWarning)
            return figure_uri(draw(*args, **kwargs))

    return as_uri


def _short(name: str, length: int = 28) -> str:
    return name if len(name) <= length else name[: length - 1] + "…"


def _roc_axes() -> tuple[Figure, Axes]:
    figure = Figure((4.6, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], "--", color="#999999", linewidth=1)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.01))
    return figure, axes


@_plot
def roc_by_class(evaluation: Evaluation) -> Figure:
    figure, axes = _roc_axes()
    svm, lines = evaluation.svm, []
    for mean, sd, colour in zip(svm.roc_mean, svm.roc_sd, cycle(_COLOURS)):
        lines += axes.plot([0, *FALSE_POSITIVE_RATES], [0, *mean], color=colour)
        band = (mean - sd).clip(0, 1), (mean + sd).clip(0, 1)
        axes.fill_between(FALSE_POSITIVE_RATES, *band, color=colour, alpha=0.15, linewidth=0)
    names = [f"{_short(name)}: {auc:.2f}" for name, auc in zip(evaluation.cohort.classes, svm.class_aucs, strict=True)]
    axes.legend(lines, names, loc="lower right", frameon=False)
    return figure


@_plot
def roc_by_classifier(evaluation: Evaluation, index: int) -> Figure:
    figure, axes = _roc_axes()
    for (name, one), colour in zip(evaluation.performances.items(), cycle(_COLOURS)):
        label, width = f"{name}: {one.class_aucs[index]:.2f}", 2.2 if name == SVM else 1
        axes.plot([0, *FALSE_POSITIVE_RATES], [0, *one.roc_mean[index]], color=colour, linewidth=width, label=label)
    axes.legend(loc="lower right", frameon=False, fontsize=8)
    return figure


@_plot
def boxplots(evaluation: Evaluation, features: Sequence[str]) -> Figure:
    cohort, across = evaluation.cohort, 3
    down = math.ceil(len(features) / across)
    figure = Figure((9.2, 2.4 * down), layout="constrained")
    names = [_short(name, 14) for name in cohort.classes]
    for place, feature in enumerate(features, 1):
        axes = figure.add_subplot(down, across, place)
        column = cohort.values[:, cohort.features.index(feature)]
        groups = [column[(cohort.truth == index) & ~np.isnan(column)] for index in range(len(names))]
        axes.boxplot(groups, showfliers=False, widths=0.6, medianprops={"color": "black"})
        for position, (group, colour) in enumerate(zip(groups, cycle(_COLOURS)), 1):
            spread = np.random.default_rng(0).uniform(-0.2, 0.2, len(group))
            axes.plot(position + spread, group, ".", color=colour, alpha=0.55, markersize=5)
        axes.set_xticks(range(1, len(names) + 1), names, rotation=45 if sum(map(len, names)) > 30 else 0)
        axes.set_title(f"{_short(feature, 38)}\np = {evaluation.features['p'][feature]:.2g}", fontsize=9)
    return figure


@_plot
def agreement_plots(result: Agreement, pairs: pd.DataFrame) -> Figure:
    figure = Figure((9.2, 7.2), layout="constrained")
    (paired, bland_altman), (by_slide, histogram) = figure.subplots(2, 2)
    ours, theirs, differences = (100 * pairs[name].to_numpy() for name in ("trephine", "pathologist", "difference"))
    gap = "Trephine − pathologist (points)"
    paired.plot([0, 100], [0, 100], "--", color="#999999", linewidth=1)
    paired.plot(theirs, ours, "o", color=_COLOURS[0], alpha=0.6, markersize=4)
    paired.set(title="Each slide", xlabel="Pathologist (%)", ylabel="Trephine (%)")
    bland_altman.plot((ours + theirs) / 2, differences, "o", color=_COLOURS[0], alpha=0.6, markersize=4)
    for level, style in zip((result.bias, *result.limits_of_agreement), ("-", "--", "--"), strict=True):
        bland_altman.axhline(100 * level, color=_COLOURS[1], linestyle=style, linewidth=1)
    bland_altman.set(title="Bland-Altman: bias and 95% limits", xlabel="Mean of the two (%)", ylabel=gap)
    by_slide.axhline(0, color="#999999", linewidth=1)
    by_slide.plot(np.arange(len(pairs)) + 1, differences, "o", color=_COLOURS[0], alpha=0.6, markersize=4)
    by_slide.set(title="Differences", xlabel="Slide, in the order of the table below", ylabel=gap)
    sizes = np.abs(differences).round(6)
    histogram.hist(sizes, np.arange(0, max(sizes.max(), 40) + 10.5, 10), color=_COLOURS[0], edgecolor="white")
    histogram.set(title="Size of the differences", xlabel="Absolute difference (points)", ylabel="Slides")
    by_slide.locator_params(axis="x", integer=True)
    histogram.locator_params(axis="y", integer=True)
    return figure
