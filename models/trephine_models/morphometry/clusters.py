"""Chains of linked objects, and clusters of megakaryocytes."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

MIN_CLUSTER_SIZE = 3


def chains(count: int, pairs: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each of `count` objects, a number that it shares with all those that the (2, n) `pairs` lead to."""
    if not count:
        return np.empty(0, np.intp)
    links = coo_array((np.ones(pairs.shape[1]), (pairs[0], pairs[1])), shape=(count, count))
    return np.asarray(connected_components(links, directed=False)[1], np.intp)


def clusters(count: int, pairs: NDArray[np.intp]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each cell, the number and the size of its chain; both 0 if the chain is too short to be a cluster."""
    chain = chains(count, pairs)
    sizes = np.bincount(chain)[chain]
    clustered = sizes >= MIN_CLUSTER_SIZE
    return (chain + 1) * clustered, sizes * clustered
