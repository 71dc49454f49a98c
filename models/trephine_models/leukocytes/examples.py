"""Cells of known type, as training and evaluation take them."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from trephine_models.leukocytes.features import measure
from trephine_models.leukocytes.imaging import altered
from trephine_models.leukocytes.network import Floats
from trephine_models.leukocytes.segmentation import Cell


@dataclass(frozen=True)
class Example:
    label: str
    values: Floats
    altered_values: Floats
    """The features of the same cell under other imaging."""
    attributes: Mapping[str, str]
    """What a person said of it, by WBCAtt's column names. Any may be absent."""

    @property
    def found(self) -> bool:
        return not np.isnan(self.values).all()

    @classmethod
    def of(cls, cell: Cell | None, label: str, attributes: Mapping[str, str]) -> "Example":
        """None stands for a labelled cell that was not found, which evaluation counts as a miss."""
        if cell is None:
            return cls(label, measure(None), measure(None), attributes)
        # Seeding by content makes a model independent of file names and their order.
        random = np.random.default_rng(zlib.crc32(cell.pixels.tobytes()))
        return cls(label, measure(cell), measure(altered(cell, random)), attributes)
