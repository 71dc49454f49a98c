"""A trained model, and the call that it makes on a cell."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from trephine_models.errors import ModelError
from trephine_models.leukocytes.examples import Example
from trephine_models.leukocytes.features import FEATURES
from trephine_models.leukocytes.graphs import fit_extended, fit_paper_networks
from trephine_models.leukocytes.network import Floats, Network, posterior

UNCLASSIFIED = "unclassified"
UNLIKE = "unlike the training cells"
UNSURE = "between two types"
NOT_FOUND = "no white cell found"

LEAST_POSTERIOR = {"extended": 0.6, "leukoA": 0.0, "leukoB": 0.0}
"""By network. The paper's two always name the likeliest type, as they do there."""
FAMILIAR_SHARE = 0.995
"""Of held-out training cells, which fixes the limit on strangeness."""
FEWEST_CELLS = 5
"""Of a type."""


@dataclass(frozen=True)
class Call:
    """What a network says of one cell."""

    label: str
    reason: str
    """Why it is unclassified; else empty."""
    probabilities: dict[str, float]
    """By type, the likeliest first. Empty if there was nothing to measure."""
    strangeness: float
    """Its distance from the training cells, as a multiple of the limit."""
    evidence: tuple[tuple[str, float], ...]
    """Each feature's share of the natural log-odds of the likeliest type against the next, the largest first."""
    oddest_feature: str


@dataclass(frozen=True)
class Model:
    types: tuple[str, ...]
    cells: tuple[int, ...]
    """How many of each type it was fitted to."""
    networks: dict[str, Network]
    limit: float
    """On the mean squared z-score of a cell's features."""
    credit: str = ""

    def classify(self, values: Floats, network: str = "extended") -> list[Call]:
        """A call for each row of `FEATURES`, in which NaN means missing."""
        graph = self.networks[network]
        evidence = graph.evidence(values)
        # Nine features cannot tell a foreign cell, so `extended` judges that for all three networks.
        distances, oddest = _distances(self.networks["extended"], values)
        calls = []
        for row, probabilities in enumerate(posterior(evidence)):
            if np.isnan(values[row]).all():
                calls.append(Call(UNCLASSIFIED, NOT_FOUND, {}, np.nan, (), ""))
                continue
            order = np.argsort(-evidence[row].sum(axis=1), kind="stable")
            odds = evidence[row, order[0]] - evidence[row, order[1]]
            unsure = probabilities[order[0]] < LEAST_POSTERIOR[network]
            reason = UNLIKE if distances[row] > self.limit else UNSURE if unsure else ""
            calls.append(
                Call(
                    label=UNCLASSIFIED if reason else self.types[order[0]],
                    reason=reason,
                    probabilities={self.types[number]: float(probabilities[number]) for number in order},
                    strangeness=float(distances[row] / self.limit),
                    evidence=tuple((FEATURES[graph.features[n]], float(odds[n])) for n in np.argsort(-odds)),
                    oddest_feature=FEATURES[oddest[row]],
                )
            )
        return calls


def train(examples: Sequence[Example], credit: str = "") -> Model:
    """Fit all three networks, and set the limit on strangeness from cells held out in turn."""
    examples = [cell for cell in examples if cell.found]
    counts = Counter(cell.label for cell in examples)
    types = tuple(sorted(counts))
    distances = [
        _distances(fit_extended(kept, types), np.array([cell.values for cell in held_out]))[0]
        for kept, held_out in folds(examples, 3)
    ]
    networks = {"extended": fit_extended(examples, types)} | fit_paper_networks(examples, types)
    limit = float(np.quantile(np.concatenate(distances), FAMILIAR_SHARE))
    return Model(types, tuple(counts[name] for name in types), networks, limit, credit)


def folds(examples: Sequence[Example], count: int) -> Iterator[tuple[list[Example], list[Example]]]:
    """Stratified, shuffled and repeatable splits into kept and held-out cells."""
    sizes = Counter(cell.label for cell in examples)
    if len(sizes) < 2 or min(sizes.values()) < count:
        found = ", ".join(f"{size} {name}" for name, size in sorted(sizes.items())) or "none"
        raise ModelError(f"Training needs two or more types with {FEWEST_CELLS} or more cells each; found {found}.")
    shuffled = [examples[number] for number in np.random.default_rng(0).permutation(len(examples))]
    dealt = sorted(shuffled, key=lambda cell: cell.label)
    for fold in range(count):
        yield [cell for number, cell in enumerate(dealt) if number % count != fold], dealt[fold::count]


def _distances(extended: Network, values: Floats) -> tuple[Floats, np.ndarray]:
    """Each cell's mean squared z-score in its likeliest state, and the column that adds most to it."""
    (branch,) = extended.branches
    scores, logs = branch.residuals(values)
    squares = scores[np.arange(len(values)), logs.sum(axis=2).argmax(axis=1)] ** 2
    observed = np.maximum((~np.isnan(values)).sum(axis=1), 1)
    return squares.sum(axis=1) / observed, np.array(branch.features)[squares.argmax(axis=1)]
