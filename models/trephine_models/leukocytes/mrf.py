"""A two-label Markov random field: Gaussian colour classes under a Potts prior, as in Berthod et al. (1996)."""

from collections.abc import Sequence

import cv2
import numpy as np

from trephine_models.leukocytes.pixels import Mask, Plane

FEWEST_PIXELS = 8
SWEEPS = 5
NOISE = 0.012
"""The least spread of a class, in optical density."""
STRONGEST_PIXEL = 6.0
"""A cap on one pixel's log-odds, so that its neighbours can overrule a granule or a vacuole."""


def log_density(channels: Plane, classes: Sequence[Mask]) -> Plane:
    """Each pixel's log density under the likeliest of the Gaussians fitted to `classes`.

    `channels` is (channel, row, column).
    """
    values = channels.reshape(len(channels), -1)
    best = np.full(values.shape[1], -1e4, np.float32)
    for members in classes:
        sample = values.compress(members.ravel(), axis=1)
        if sample.shape[1] < FEWEST_PIXELS:
            continue
        mean = sample.mean(axis=1, keepdims=True)
        sample -= mean
        root = np.linalg.cholesky(sample @ sample.T / sample.shape[1] + NOISE**2 * np.eye(len(values)))
        white = np.linalg.inv(root).astype(np.float32) @ (values - mean)
        np.maximum(best, -0.5 * np.einsum("ij,ij->j", white, white) - float(np.log(root.diagonal()).sum()), out=best)
    return best.reshape(channels.shape[1:])


def solve(log_odds: Plane, coupling: float, prior: Plane | float = 0.0) -> Mask:
    """The labelling that balances each pixel's log-odds against agreement with its 5 × 5 neighbourhood.

    Mean-field sweeps stand in for annealing: they are deterministic, and far faster.
    """
    field = (np.clip(log_odds, -STRONGEST_PIXEL, STRONGEST_PIXEL) + prior).astype(np.float32) / 2
    spin = np.tanh(field)
    for _ in range(SWEEPS):
        spin = np.tanh(field + coupling / 2 * cv2.blur(spin, (5, 5)))
    return spin > 0
