"""How often the networks are right on cells of known type."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trephine_models.leukocytes.examples import Example
from trephine_models.leukocytes.model import LEAST_POSTERIOR, UNCLASSIFIED, Model, folds, train

FOLDS = 5


@dataclass(frozen=True)
class Scores:
    """`unclassified` counts as a miss in accuracy and recall, but not as a wrong label."""

    cells: int
    accuracy: float
    balanced_accuracy: float
    labelled_share: float
    wrong_share: float
    recall: dict[str, float]
    precision: dict[str, float | None]
    """None for a type that was never called."""
    confusion: dict[str, dict[str, int]]
    """By true type, then by call."""


def score(truth: Sequence[str], calls: Sequence[str]) -> Scores:
    types = sorted(set(truth))
    columns = [*types, *sorted(set(calls) - {*types, UNCLASSIFIED}), UNCLASSIFIED]
    confusion = {name: dict.fromkeys(columns, 0) for name in types}
    for true, call in zip(truth, calls, strict=True):
        confusion[true][call] += 1
    recall = {name: row[name] / sum(row.values()) for name, row in confusion.items()}
    right, labelled = sum(confusion[name][name] for name in types), len(calls) - calls.count(UNCLASSIFIED)
    return Scores(
        cells=len(truth),
        accuracy=right / len(truth),
        balanced_accuracy=float(np.mean(list(recall.values()))),
        labelled_share=labelled / len(truth),
        wrong_share=(labelled - right) / len(truth),
        recall=recall,
        precision={name: confusion[name][name] / calls.count(name) if name in calls else None for name in types},
        confusion=confusion,
    )


def cross_validate(examples: Sequence[Example]) -> dict[str, Scores]:
    """Each network's scores over five folds. Edges, parameters and the limit are all fitted inside the fold."""
    return _scores([(train(kept), held_out) for kept, held_out in folds(examples, FOLDS)])


def score_model(model: Model, examples: Sequence[Example]) -> dict[str, Scores]:
    """Each network's scores as the model stands."""
    return _scores([(model, examples)])


def _scores(trials: Sequence[tuple[Model, Sequence[Example]]]) -> dict[str, Scores]:
    truth = [cell.label for _, cells in trials for cell in cells]
    tables = [(model, np.array([cell.values for cell in cells])) for model, cells in trials]
    return {
        network: score(truth, [call.label for model, values in tables for call in model.classify(values, network)])
        for network in LEAST_POSTERIOR
    }
