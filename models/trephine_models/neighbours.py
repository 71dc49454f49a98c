"""Nearest points, and chains of linked objects. SciPy has both, but importing it takes as long as analysing 1 mm²."""

import cv2
import numpy as np
from numpy.typing import NDArray

_EXACT_TREE = {"algorithm": 4}


def nearest(points: NDArray[np.floating], to: NDArray[np.floating], count: int) -> NDArray[np.int32]:
    """For each of `to`, the indices of the `count` nearest `points`, nearest first. Fewer if there are no more."""
    count = min(count, len(points))
    if not count or not len(to):
        return np.zeros((len(to), count), np.int32)
    tree = cv2.flann.Index(np.ascontiguousarray(points, np.float32), _EXACT_TREE)  # type: ignore[arg-type]
    return np.asarray(tree.knnSearch(np.ascontiguousarray(to, np.float32), count, params={})[0], np.int32)


def chains(count: int, pairs: NDArray[np.intp]) -> NDArray[np.intp]:
    """For each of `count` objects, the lowest index among all those that the (2, n) `pairs` lead to."""
    chain = np.arange(count)
    while ((ends := chain[pairs])[0] != ends[1]).any():
        np.minimum.at(chain, ends.max(axis=0), ends.min(axis=0))
        while (chain != chain[chain]).any():
            chain = chain[chain]
    return chain
