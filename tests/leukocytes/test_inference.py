import itertools

import numpy as np
import pytest
from scipy.stats import binomtest, multivariate_normal, norm

from trephine_models.leukocytes import storage
from trephine_models.leukocytes.differential import differential
from trephine_models.leukocytes.evaluation import score
from trephine_models.leukocytes.features import FEATURES, PAPER
from trephine_models.leukocytes.fitting import Plan, fit_branch
from trephine_models.leukocytes.network import Branch, Network, posterior


def sampled(branch, state, random):
    """By ancestral sampling, node after node."""
    departures = np.zeros(len(branch.features))
    for node, variance in enumerate(branch.variances[state]):
        departures[node] = branch.weights[state, node] @ departures + random.normal(0, np.sqrt(variance))
    return branch.means[state] + departures


def enumerated(network, row):
    """The posterior from the joint distribution, summed over every assignment of all discrete nodes."""
    densities = []
    for branch in network.branches:
        own = row[list(branch.features)]
        seen = ~np.isnan(own)
        densities.append([])
        for mean, weights, variances in zip(branch.means, branch.weights, branch.variances, strict=True):
            mixing = np.eye(len(own)) - weights
            covariance = np.linalg.inv(mixing.T @ np.diag(1 / variances) @ mixing)[np.ix_(seen, seen)]
            densities[-1].append(multivariate_normal(mean[seen], covariance).pdf(own[seen]) if seen.any() else 1)
    joint = np.zeros(len(network.branches[0].table))
    for states in itertools.product(*(range(len(branch.states)) for branch in network.branches)):
        terms = zip(network.branches, densities, states, strict=True)
        joint += np.prod([branch.table[:, state] * density[state] for branch, density, state in terms], axis=0)
    return joint / joint.sum()


@pytest.mark.parametrize("name", ["leukoA", "leukoB", "extended"])
@pytest.mark.parametrize("missing", [0, 0.4, 0.9, 1])
def test_inference_equals_enumeration(name, missing):
    network, random = storage.load().networks[name], np.random.default_rng(1)
    values = np.full((6, len(FEATURES)), np.nan)
    for row, branch in itertools.product(values, network.branches):
        row[list(branch.features)] = sampled(branch, random.integers(len(branch.states)), random)
    values[random.random(values.shape) < missing] = np.nan
    expected = [enumerated(network, row) for row in values]
    np.testing.assert_allclose(posterior(network.evidence(values)), expected, rtol=1e-6, atol=1e-200)


def test_a_missing_parent_is_integrated_out():
    weights = np.array([[[0, 0], [2.0, 0]], [[0, 0], [-0.5, 0]]])
    means, variances = np.array([[0, 1.0], [1, 2]]), np.array([[1, 0.5], [2, 0.3]])
    network = Network((Branch("type", ("a", "b"), np.eye(2), (0, 1), means, weights, variances),))
    parent = np.linspace(-20, 20, 4001)
    joint = [
        (norm.pdf(parent, m[0], v[0] ** 0.5) * norm.pdf(1.7, m[1] + w[1, 0] * (parent - m[0]), v[1] ** 0.5)).sum()
        for m, v, w in zip(means, variances, weights, strict=True)
    ]
    np.testing.assert_allclose(posterior(network.evidence(np.array([[np.nan, 1.7]])))[0], joint / np.sum(joint))


def test_the_evidence_adds_up_to_the_log_odds():
    model = storage.load()
    (branch,) = model.networks["extended"].branches
    (call,) = model.classify(((branch.means[4] + branch.means[6]) / 2)[None])
    first, second = list(call.probabilities.values())[:2]
    assert sum(odds for _, odds in call.evidence) == pytest.approx(np.log(first / second))


def test_the_papers_networks_have_its_nodes():
    networks = storage.load().networks
    inner = ["nucleus shape", "nucleus texture", "cytoplasm texture", "cytoplasm colour"]
    assert [branch.name for branch in networks["leukoA"].branches] == inner
    assert [branch.name for branch in networks["leukoB"].branches] == ["nucleus shape", "type"]
    for name in "leukoA", "leukoB":
        assert sorted(FEATURES[column] for column in networks[name].features) == sorted(PAPER)
        assert not any(branch.weights.any() for branch in networks[name].branches)
    assert "segmented-bilobed" in networks["leukoA"].branches[0].states
    assert (networks["extended"].branches[0].weights[0] != 0).sum(axis=1).max() == 4


@pytest.mark.parametrize("share_known", [1, 0.2, 0])
def test_fitting_recovers_the_parameters_whatever_share_of_states_is_known(share_known):
    random = np.random.default_rng(0)
    table, means = np.array([[0.8, 0.2], [0.3, 0.7]]), np.array([[0.0, 5], [3, 1]])
    types = random.integers(2, size=3000)
    states = (random.random(3000) < table[types, 1]).astype(int)
    values = means[states] + random.normal(0, (1, 0.5), (3000, 2))
    known = random.random(3000) < share_known
    plan = Plan("inner", ("a", "b"), (0, 1), np.ones((2, 2), bool))
    branch = fit_branch(plan, values, types, np.eye(2)[np.where(known, states, types)], known)
    np.testing.assert_allclose(branch.table, table, atol=0.03)
    np.testing.assert_allclose(branch.means, means, atol=0.08)
    np.testing.assert_allclose(branch.variances, [[1, 0.25]] * 2, rtol=0.12)


def test_fitting_finds_an_edge_and_is_not_biased_by_missing_values():
    random = np.random.default_rng(0)
    values = random.normal(size=(4000, 3))
    values[:, 2] += 2 * values[:, 0]
    values[values[:, 0] > 0.3, 2] = np.nan  # The mean of the rest is -1.2.
    plan = Plan("type", ("a",), (0, 1, 2), np.ones((1, 1), bool), most_parents=2)
    branch = fit_branch(plan, values, np.zeros(4000, int), np.ones((4000, 1)), np.ones(4000, bool))
    np.testing.assert_allclose(branch.means, 0, atol=0.1)
    np.testing.assert_allclose(branch.weights[0], [[0, 0, 0], [0, 0, 0], [2, 0, 0]], atol=0.1)


def test_the_differential_keeps_unclassified_cells_in_its_denominator():
    shares = differential(["a"] * 6 + ["unclassified"] * 4, ["a", "b"])
    assert [(one.label, one.share) for one in shares] == [("a", 0.6), ("b", 0), ("unclassified", 0.4)]
    for one in shares:
        assert (one.ci_low, one.ci_high) == pytest.approx(tuple(binomtest(one.count, 10).proportion_ci()))


def test_an_unclassified_cell_is_a_miss_but_no_wrong_label():
    scores = score(["a", "a", "a", "a", "b"], ["a", "a", "unclassified", "b", "b"])
    assert (scores.balanced_accuracy, scores.accuracy) == (0.75, 0.6)
    assert (scores.labelled_share, scores.wrong_share) == (0.8, 0.2)
    assert scores.precision == {"a": 1, "b": 0.5}
    assert scores.confusion["a"] == {"a": 2, "b": 1, "unclassified": 1}
