"""What is known to be in an image, pixel by pixel."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Instances = NDArray[np.int32]
"""0 for nothing, and a number of its own for each object."""


@dataclass(frozen=True)
class Labels:
    """All at the image's resolution."""

    cells: Instances
    """Nucleated cells other than megakaryocytes."""
    megakaryocytes: Instances
    adipocytes: Instances
    nuclei: Mask
    bone: Mask
    centres: NDArray[np.float64]
    """x and y of the nucleus of each of `cells`, with the first pixel's middle at 0.5, 0.5."""
    known: dict[str, Mask] = field(default_factory=dict)
    """Where each map is labelled, by the map's name. A map that is not named is labelled everywhere."""

    @classmethod
    def empty(cls, shape: tuple[int, int]) -> "Labels":
        cells, megakaryocytes, adipocytes = np.zeros((3, *shape), np.int32)
        return cls(cells, megakaryocytes, adipocytes, np.zeros(shape, bool), np.zeros(shape, bool), np.empty((0, 2)))


def nucleus_centres(cells: Instances, nuclei: Mask) -> NDArray[np.float64]:
    """The centroid of the nuclear pixels of each cell that has any."""
    rows, columns = np.nonzero(nuclei & (cells > 0))
    owner = cells[rows, columns]
    counts = np.bincount(owner)
    sums = np.stack([np.bincount(owner, columns + 0.5), np.bincount(owner, rows + 0.5)], axis=1)
    return sums[counts > 0] / counts[counts > 0, None]
