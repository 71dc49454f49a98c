"""The three networks' graphs, fitted to examples.

`leukoA` and `leukoB` follow the text of Rodríguez-López and Cruz-Barbosa (ICAART 2011).
"""

from collections.abc import Mapping, Sequence

import numpy as np

from trephine_models.leukocytes.examples import Example
from trephine_models.leukocytes.features import FEATURES
from trephine_models.leukocytes.fitting import Plan, fit_branch
from trephine_models.leukocytes.network import Branch, Network

INNER_NODES = {
    "nucleus shape": ("compactness", "dispersion", "first_hu_moment", "nucleus_share"),
    "nucleus texture": ("nucleus_energy",),
    "cytoplasm texture": ("cytoplasm_energy",),
    "cytoplasm colour": ("cytoplasm_red", "cytoplasm_green", "cytoplasm_blue"),
}
ATTRIBUTES = {
    "nucleus shape": ("nucleus_shape",),
    "nucleus texture": ("chromatin_density",),
    "cytoplasm texture": ("granule_type", "cytoplasm_texture"),
    "cytoplasm colour": ("granule_colour", "cytoplasm_colour"),
}
"""The columns that fill each inner node, the first that says anything winning: granules hide the cytoplasm."""

IMAGING = ("as trained", "altered")
MOST_PARENTS = 4
BORROWED_CELLS = 100


def fit_paper_networks(examples: Sequence[Example], types: Sequence[str]) -> dict[str, Network]:
    """`leukoA` has four inner nodes. `leukoB` keeps only nucleus shape, and hangs the other features on the root."""
    shape, *others = (_inner_branch(node, examples, types) for node in INNER_NODES)
    columns = tuple(column for branch in others for column in branch.features)
    values, labels = np.array([cell.values for cell in examples]), _numbers(examples, types)
    identity = np.eye(len(types))
    plan = Plan("type", tuple(types), columns, identity > 0)
    direct = fit_branch(plan, values, labels, identity[labels], np.ones(len(labels), bool))
    return {"leukoA": Network((shape, *others)), "leukoB": Network((shape, direct))}


def fit_extended(examples: Sequence[Example], types: Sequence[str]) -> Network:
    """Every feature depends on the type, on a hidden imaging node, and on up to four other features."""
    labels = _numbers(examples, types)
    states = tuple(f"{name}, {imaging}" for name in types for imaging in IMAGING)
    possible = np.eye(len(types)).repeat(len(IMAGING), axis=1) > 0
    plan = Plan("type and imaging", states, tuple(range(len(FEATURES))), possible, MOST_PARENTS, BORROWED_CELLS)
    values = np.array([cell.values for cell in examples] + [cell.altered_values for cell in examples])
    start = np.eye(len(states))[np.concatenate([2 * labels, 2 * labels + 1])]
    return Network((fit_branch(plan, values, np.tile(labels, 2), start, np.ones(len(values), bool)),))


def _inner_branch(node: str, examples: Sequence[Example], types: Sequence[str]) -> Branch:
    labels = _numbers(examples, types)
    said = [_state(node, cell.attributes) for cell in examples]
    states = tuple(sorted(set(said) - {""}))
    if len(states) >= 2:
        known = np.array(said) != ""
        start = np.where(known[:, None], np.array(said)[:, None] == np.array(states), 1 / len(states))
    else:
        # With nothing to name the states, EM starts from one per type and lets the types share them.
        states, known = tuple(f"like a {name}" for name in types), np.zeros(len(labels), bool)
        start = np.eye(len(types))[labels]
    columns = tuple(FEATURES.index(name) for name in INNER_NODES[node])
    plan = Plan(node, states, columns, np.ones((len(types), len(states)), bool))
    return fit_branch(plan, np.array([cell.values for cell in examples]), labels, start, known)


def _state(node: str, attributes: Mapping[str, str]) -> str:
    said = (attributes.get(column, "").strip().casefold() for column in ATTRIBUTES[node])
    return next((word for word in said if word not in ("", "nil")), "")


def _numbers(examples: Sequence[Example], types: Sequence[str]) -> np.ndarray:
    return np.array([types.index(cell.label) for cell in examples])
