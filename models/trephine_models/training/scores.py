"""Scores of a segmentation against labels."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from trephine_models.labels import Mask

Counts = NDArray[np.int64]
"""True positives, false positives, false negatives and, of pixels, true negatives. Counts of several regions add up."""


def pixel_counts(found: Mask, true: Mask, known: Mask) -> Counts:
    return np.bincount(2 * true[known] + found[known], minlength=4)[[3, 1, 2, 0]]


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan


def pixel_scores(counts: Counts) -> dict[str, float]:
    """Equations 6 to 8 of the CMLcGAN paper."""
    right, false, missed, rest = counts
    return {
        "pixel_accuracy": _share(right + rest, counts.sum()),
        "iou": _share(right, right + false + missed),
        "dice": _share(2 * right, 2 * right + false + missed),
    }


def matched(pairs: NDArray[np.intp], found: int, true: int) -> NDArray[np.intp]:
    """As many of the (2, n) candidate `pairs` as can stand with no object in two of them."""
    if not pairs.size:
        return np.empty((2, 0), np.intp)
    graph = coo_array((np.ones(pairs.shape[1]), (pairs[0], pairs[1])), shape=(found, true)).tocsr()
    partner = maximum_bipartite_matching(graph, perm_type="column")
    return np.stack([np.flatnonzero(partner >= 0), partner[partner >= 0]])


def object_scores(counts: Counts) -> dict[str, float]:
    right, false, missed = counts.tolist()
    return {
        "labelled": right + missed,
        "found": right,
        "false": false,
        "precision": _share(right, right + false),
        "recall": _share(right, right + missed),
        "f1": _share(2 * right, 2 * right + false + missed),
    }
