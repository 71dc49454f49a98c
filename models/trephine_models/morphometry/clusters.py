"""Clusters of megakaryocytes."""

import numpy as np
from numpy.typing import NDArray

from trephine_models.neighbours import chains

MIN_CLUSTER_SIZE = 3


def clusters(count: int, pairs: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each cell, the number and the size of its chain; both 0 if the chain is too short to be a cluster."""
    chain = chains(count, pairs)
    sizes = np.bincount(chain)[chain]
    clustered = sizes >= MIN_CLUSTER_SIZE
    return (chain + 1) * clustered, sizes * clustered
