"""Conditional Gaussian Bayesian networks, and exact inference in them.

The root is the cell's type. Each branch is a discrete child of the root with Gaussian nodes below it. A Gaussian
node's mean is linear in its Gaussian parents, which are earlier nodes of the same branch.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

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
    _factors: dict[bytes, Floats] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def log_table(self) -> Floats:
        return np.log(self.table, out=np.full_like(self.table, -np.inf), where=self.table > 0)

    def residuals(self, values: Floats) -> tuple[Floats, Floats]:
        """Each feature's z-score and log density given the state and the observed features before it.

        Both are (cell, state, node), and 0 where the feature is missing: missing nodes are integrated out exactly.
        """
        values = values[:, self.features]
        scores, logs = np.zeros((2, len(values), *self.means.shape))
        for rows, seen in by_pattern(values):
            whitening = self._whitening(seen)
            departures = values[np.ix_(rows, seen)] - self.means[:, None, seen]
            z = (departures @ whitening.transpose(0, 2, 1)).transpose(1, 0, 2)
            place = np.ix_(rows, np.arange(len(self.states)), seen)
            scores[place] = z
            logs[place] = -0.5 * z**2 + np.log(np.einsum("sii->si", whitening) / np.sqrt(2 * np.pi))
        return scores, logs

    def _whitening(self, seen: NDArray[np.intp]) -> Floats:
        """Per state, the inverse Cholesky factor of the covariance of the nodes `seen`."""
        key = seen.tobytes()
        if key not in self._factors:
            spread = np.linalg.inv(np.eye(len(self.features)) - self.weights) * np.sqrt(self.variances)[:, None]
            self._factors[key] = np.linalg.inv(np.linalg.cholesky(spread[:, seen] @ spread[:, seen].transpose(0, 2, 1)))
        return self._factors[key]


@dataclass(frozen=True)
class Network:
    """All types are equally likely beforehand, so that a count does not lean towards the training set's."""

    branches: tuple[Branch, ...]

    @cached_property
    def features(self) -> tuple[int, ...]:
        return tuple(column for branch in self.branches for column in branch.features)

    def evidence(self, values: Floats) -> Floats:
        """log P(feature | type, observed features before it), as (cell, type, feature of `features`).

        By the chain rule these add up to the log likelihood, so they split any log-odds exactly among the features.
        """
        parts = []
        for branch in self.branches:
            so_far = branch.residuals(values)[1].cumsum(axis=2)
            by_type = np.logaddexp.reduce(so_far[:, None] + branch.log_table[:, :, None], axis=2)
            parts.append(np.diff(by_type, axis=2, prepend=0))
        return np.concatenate(parts, axis=2)


def posterior(evidence: Floats) -> Floats:
    """P(type | observed features), as (cell, type)."""
    likelihood = evidence.sum(axis=2)
    return np.exp(likelihood - np.logaddexp.reduce(likelihood, axis=1, keepdims=True))


def by_pattern(values: Floats) -> list[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Rows that miss the same columns, and the columns that they have."""
    observed = ~np.isnan(values)
    rows: dict[bytes, list[int]] = {}
    for number, pattern in enumerate(observed):
        rows.setdefault(pattern.tobytes(), []).append(number)
    return [(np.array(group), np.flatnonzero(observed[group[0]])) for group in rows.values()]
