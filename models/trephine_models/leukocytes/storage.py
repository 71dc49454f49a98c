"""The model file: JSON that names every node and edge, with a format version and a checksum."""

import hashlib
from pathlib import Path

import msgspec
import numpy as np

from trephine_models.errors import ModelError
from trephine_models.leukocytes.features import FEATURES
from trephine_models.leukocytes.model import LEAST_POSTERIOR, Model
from trephine_models.leukocytes.network import Branch, Network

SHIPPED = Path(__file__).with_name("pbc.json")
FORMAT = "trephine-leukocytes"
VERSION = 1
"""Raise it whenever segmentation or a feature changes: parameters fitted to the old values would mislead."""
LARGEST_FILE_BYTES = 20_000_000


class _Node(msgspec.Struct):
    """Lists run over the branch's states."""

    feature: str
    means: list[float]
    variances: list[float]
    parents: dict[str, list[float]]


class _Branch(msgspec.Struct):
    name: str
    states: tuple[str, ...]
    table: list[list[float]]
    nodes: list[_Node]


class _Model(msgspec.Struct):
    credit: str
    cells: dict[str, int]
    limit: float
    networks: dict[str, list[_Branch]]


class _Header(msgspec.Struct):
    format: str
    version: int


class _File(_Header):
    sha256: str
    model: _Model


def encode(model: Model) -> bytes:
    stored = _stored(model)
    return msgspec.json.encode(_File(FORMAT, VERSION, _checksum(stored), stored)) + b"\n"


def model_hash(model: Model) -> str:
    return _checksum(_stored(model))[:12]


def load(path: Path = SHIPPED) -> Model:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE_BYTES)
        header = msgspec.json.decode(content, type=_Header)
        if (header.format, header.version) != (FORMAT, VERSION):
            raise ValueError(f"it is {header.format} version {header.version}, not {FORMAT} version {VERSION}")
        stored = msgspec.json.decode(content, type=_File)
        if stored.sha256 != _checksum(stored.model):
            raise ValueError("its checksum does not match, so it is damaged or was edited")
        cells = stored.model.cells
        networks = {name: Network(tuple(map(_branch, stored.model.networks[name]))) for name in LEAST_POSTERIOR}
        return Model(tuple(cells), tuple(cells.values()), networks, stored.model.limit, stored.model.credit)
    except OSError as error:
        raise ModelError(f"{path}: cannot read the white-cell model: {error.strerror}.") from error
    except (msgspec.MsgspecError, ValueError, KeyError, RecursionError) as error:
        fix = "Restore it, or make one with `trephine leukocytes train`."
        raise ModelError(f"{path} is not a usable white-cell model: {error}. {fix}") from error


def _checksum(stored: _Model) -> str:
    return hashlib.sha256(msgspec.json.encode(stored)).hexdigest()


def _stored(model: Model) -> _Model:
    networks = {name: [_stored_branch(branch) for branch in graph.branches] for name, graph in model.networks.items()}
    return _Model(model.credit, dict(zip(model.types, model.cells, strict=True)), model.limit, networks)


def _stored_branch(branch: Branch) -> _Branch:
    names = [FEATURES[column] for column in branch.features]
    nodes = [
        _Node(
            name,
            branch.means[:, node].tolist(),
            branch.variances[:, node].tolist(),
            {names[n]: slopes.tolist() for n, slopes in enumerate(branch.weights[:, node].T) if slopes.any()},
        )
        for node, name in enumerate(names)
    ]
    return _Branch(branch.name, branch.states, branch.table.tolist(), nodes)


def _branch(stored: _Branch) -> Branch:
    names = [node.feature for node in stored.nodes]
    weights = np.zeros((len(stored.states), len(names), len(names)))
    for number, node in enumerate(stored.nodes):
        for parent, slopes in node.parents.items():
            weights[:, number, names.index(parent, 0, number)] = slopes
    means, variances = np.array([(node.means, node.variances) for node in stored.nodes]).transpose(1, 2, 0)
    columns = tuple(map(FEATURES.index, names))
    return Branch(stored.name, stored.states, np.array(stored.table), columns, means, weights, variances)
