"""The Muon optimiser (Jordan et al., 2024), for convolutions. PyTorch's own takes only matrices."""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM, SQUARES_MOMENTUM, WEIGHT_DECAY = 0.9, 0.99, 0.02
_QUINTIC = 3.4445, -4.7750, 2.0315


def orthogonalised(matrix: Tensor) -> Tensor:
    """With all its singular values brought near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = linear * matrix + (cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


class Muon(torch.optim.Optimizer):
    """Kernels take orthogonal steps, about as long as Adam's at the same rate. Biases and gains take Adam's."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float) -> None:
        super().__init__(parameters, {"lr": learning_rate})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        rate = self.param_groups[0]["lr"]
        for parameter in self.param_groups[0]["params"]:
            if (gradient := parameter.grad) is None:
                continue
            state = self.state[parameter]
            mean = state.setdefault("mean", gradient.clone()).lerp_(gradient, 1 - MOMENTUM)
            if parameter.ndim > 1:
                step = orthogonalised(gradient.lerp(mean, MOMENTUM).flatten(1))
                step = 0.2 * max(step.shape) ** 0.5 * step.reshape(parameter.shape) + WEIGHT_DECAY * parameter
            else:
                squares = state.setdefault("squares", gradient**2).lerp_(gradient**2, 1 - SQUARES_MOMENTUM)
                step = mean / (squares.sqrt() + 1e-8)
            parameter.sub_(step, alpha=rate)
