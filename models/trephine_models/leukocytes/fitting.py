"""A branch's parameters from labelled cells: maximum likelihood, by EM where states or features are missing."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from trephine_models.leukocytes.network import Branch, Floats, by_pattern

MOST_ROUNDS = 60
CONVERGED = 1e-3
LEAST_VARIANCE = 1e-4
RIDGE = 0.01
"""Added to each variance, as a share of it, because some features nearly determine others."""


@dataclass(frozen=True)
class Plan:
    """A branch before it has parameters."""

    name: str
    states: tuple[str, ...]
    features: tuple[int, ...]
    possible: NDArray[np.bool_]
    """Which states each type can have, as (type, state)."""
    most_parents: int = 0
    """Gaussian parents per node, chosen from the data."""
    borrowed_cells: float = 1.0
    """Each state's covariance is shrunk towards the pooled one as if by this many cells. It keeps rare states sane."""


def fit_branch(plan: Plan, values: Floats, types: NDArray[np.intp], start: Floats, known: NDArray[np.bool_]) -> Branch:
    """Fit to cells of known type.

    `start` is each cell's weight on each state. It is fixed for `known` cells, and a first guess for the others.
    """
    own = values[:, plan.features]
    seen = ~np.isnan(own)
    centre = np.nansum(own, axis=0) / np.maximum(seen.sum(axis=0), 1)
    spread = np.nansum((own - centre) ** 2, axis=0) / np.maximum(seen.sum(axis=0), 1) + LEAST_VARIANCE
    means = np.tile(centre, (len(plan.states), 1))
    covariances = np.tile(np.diag(spread), (len(plan.states), 1, 1))
    patterns, shares = by_pattern(own), start
    for round_ in range(MOST_ROUNDS):
        before = means, covariances, shares
        means, covariances, pooled = _moments(own, patterns, shares, means, covariances, plan)
        counts = np.eye(len(plan.possible))[types].T @ shares + 0.1 * plan.possible
        table = counts / counts.sum(axis=1, keepdims=True)
        if not known.all():
            # A first guess that gives each type a state of its own would otherwise confirm itself.
            prior = table if round_ else plan.possible / plan.possible.sum(axis=1, keepdims=True)
            branch = _regress(plan, prior, means, covariances, pooled)
            expected = softmax(branch.residuals(values)[1].sum(axis=2) + branch.log_table[types], axis=1)
            shares = np.where(known[:, None], start, expected)
        units = np.sqrt(spread), np.sqrt(np.outer(spread, spread)), 1
        steps = zip(before, (means, covariances, shares), units, strict=True)
        if all((np.abs(new - old) < CONVERGED * unit).all() for old, new, unit in steps):
            break
    return _regress(plan, table, means, covariances, pooled)


def _moments(
    values: Floats,
    patterns: list[tuple[NDArray[np.intp], NDArray[np.intp]]],
    shares: Floats,
    means: Floats,
    covariances: Floats,
    plan: Plan,
) -> tuple[Floats, Floats, Floats]:
    """Each state's expected mean and covariance under the present ones, and the pooled covariance."""
    sizes = shares.sum(axis=0)
    new_means, scatters = means.copy(), np.zeros_like(covariances)
    for state in np.flatnonzero(sizes > 1e-6):
        mean, covariance, weight = means[state], covariances[state], shares[:, state]
        completed = values.copy()
        for rows, seen in patterns:
            lost = np.setdiff1d(np.arange(len(mean)), seen)
            if len(lost):
                gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[np.ix_(seen, lost)])
                completed[np.ix_(rows, lost)] = mean[lost] + (values[np.ix_(rows, seen)] - mean[seen]) @ gain
                doubt = covariance[np.ix_(lost, lost)] - covariance[np.ix_(lost, seen)] @ gain
                scatters[state][np.ix_(lost, lost)] += weight[rows].sum() * doubt
        new_means[state] = weight @ completed / sizes[state]
        centred = (completed - new_means[state])[weight > 0]
        scatters[state] += centred.T * weight[weight > 0] @ centred
    pooled = scatters.sum(axis=0) / sizes.sum()
    floor = np.diag(RIDGE * pooled.diagonal() + LEAST_VARIANCE)
    shrunk = (scatters + plan.borrowed_cells * pooled) / (sizes + plan.borrowed_cells)[:, None, None] + floor
    return new_means, shrunk if plan.most_parents else shrunk * np.eye(len(floor)), pooled + floor


def _regress(plan: Plan, table: Floats, means: Floats, covariances: Floats, pooled: Floats) -> Branch:
    weights, variances = np.zeros_like(covariances), np.einsum("sii->si", covariances).copy()
    for node in range(len(pooled)):
        parents = _parents(pooled, node, plan.most_parents)
        if parents:
            with_parents = covariances[:, parents, node]
            slopes = np.linalg.solve(covariances[:, parents][:, :, parents], with_parents[..., None])[..., 0]
            weights[:, node, parents] = slopes
            variances[:, node] -= (slopes * with_parents).sum(axis=1)
    return Branch(plan.name, plan.states, table, plan.features, means, weights, variances)


def _parents(covariance: Floats, node: int, most: int) -> list[int]:
    """Earlier nodes, taken one at a time while the best still explains 2% of what is left of this node's variance."""
    left = covariance[: node + 1, : node + 1].copy()
    parents: list[int] = []
    for _ in range(min(most, node)):
        explained = left[node, :node] ** 2 / np.maximum(left.diagonal()[:node], 1e-12)
        best = int(explained.argmax())
        if explained[best] < 0.02 * left[node, node]:
            break
        parents.append(best)
        left -= np.outer(left[best], left[best]) / left[best, best]
    return parents
