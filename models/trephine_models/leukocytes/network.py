"""Conditional Gaussian Bayesian networks, and exact inference in them.

The root is the cell's type. Each branch is a discrete child of the root with Gaussian nodes below it. A Gaussian
node's mean is linear in its Gaussian parents, which are earlier nodes of the same branch.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular
from scipy.special import logsumexp

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Branch:
    """A discrete node and its Gaussian children."""

    name: str
    states: tuple[str, ...]
    table: Floats
    """P(state | type), as (type, state). The identity matrix makes the features children of the root itself."""
    features: tuple[int, ...]
    """Each Gaussian node's column in the table of features."""
    means: Floats
    """(state, node)."""
    weights: Floats
    """(state, node, parent), strictly lower triangular: how a node follows its parents' departures from their means."""
    variances: Floats
    """(state, node): what the parents leave unexplained."""

    def residuals(self, values: Floats) -> tuple[Floats, Floats]:
        """Each feature's z-score and log density given the state and the observed features before it.

        Both are (cell, state, node), and 0 where the feature is missing: missing nodes are integrated out exactly.
        """
        values = values[:, self.features]
        scores, logs = np.zeros((2, len(values), *self.means.shape))
        spread = np.linalg.inv(np.eye(len(self.features)) - self.weights) * np.sqrt(self.variances)[:, None]
        covariances = spread @ spread.transpose(0, 2, 1)
        for rows, seen in by_pattern(values):
            if not len(seen):
                continue
            for state, root in enumerate(np.linalg.cholesky(covariances[:, seen][:, :, seen])):
                z = solve_triangular(root, (values[np.ix_(rows, seen)] - self.means[state, seen]).T, lower=True).T
                scores[rows[:, None], state, seen] = z
                logs[rows[:, None], state, seen] = -0.5 * z**2 - np.log(root.diagonal() * np.sqrt(2 * np.pi))
        return scores, logs


@dataclass(frozen=True)
class Network:
    """All types are equally likely beforehand, so that a count does not lean towards the training set's."""

    branches: tuple[Branch, ...]

    @property
    def features(self) -> tuple[int, ...]:
        return tuple(column for branch in self.branches for column in branch.features)

    def evidence(self, values: Floats) -> Floats:
        """log P(feature | type, observed features before it), as (cell, type, feature of `features`).

        By the chain rule these add up to the log likelihood, so they split any log-odds exactly among the features.
        """
        parts = []
        for branch in self.branches:
            so_far = branch.residuals(values)[1].cumsum(axis=2)
            by_type = [logsumexp(so_far[:, row > 0] + np.log(row[row > 0])[:, None], axis=1) for row in branch.table]
            parts.append(np.diff(np.stack(by_type, axis=1), axis=2, prepend=0))
        return np.concatenate(parts, axis=2)


def posterior(evidence: Floats) -> Floats:
    """P(type | observed features), as (cell, type)."""
    likelihood = evidence.sum(axis=2)
    return np.exp(likelihood - logsumexp(likelihood, axis=1, keepdims=True))


def by_pattern(values: Floats) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Rows that miss the same columns, and the columns that they have."""
    patterns, which = np.unique(~np.isnan(values), axis=0, return_inverse=True)
    return [(np.flatnonzero(which.ravel() == number), np.flatnonzero(seen)) for number, seen in enumerate(patterns)]
