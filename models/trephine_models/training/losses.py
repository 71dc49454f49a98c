"""What the generator is asked to get right. Pixels that nobody labelled count for nothing."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from trephine_models.training.augment import TWIN_SHIFT_PX

L1_WEIGHT = 10.0
REGION_MAPS = ("cell", "megakaryocyte", "nucleus", "adipocyte", "bone")
"""The maps that L1 and the discriminator see. L1 would flatten the others, which are thin and soft, to zero."""

_CROSS_ENTROPY_WEIGHTS = {
    "cell": 4,
    "megakaryocyte": 20,
    "nucleus": 8,
    "centre": 80,
    "adipocyte": 6,
    "bone": 6,
    "border": 16,
}
_DICE_WEIGHT = 2.0


def l1_loss(probabilities: Tensor, targets: Tensor, known: Tensor) -> Tensor:
    """The paper's term, with its weight."""
    return L1_WEIGHT * ((probabilities - targets).abs() * known).sum() / known.sum().clamp(min=1)


def rare_class_loss(logits: Tensor, targets: Tensor, known: Tensor, maps: Sequence[str]) -> Tensor:
    """Cross-entropy on every map and Dice on megakaryocytes: under L1 alone, a rare class is best left empty."""
    weights = logits.new_tensor([_CROSS_ENTROPY_WEIGHTS[name] for name in maps])
    errors = functional.binary_cross_entropy_with_logits(logits, targets, known, reduction="none")
    channel = maps.index("megakaryocyte")
    found, true = torch.sigmoid(logits[:, channel]) * known[:, channel], targets[:, channel] * known[:, channel]
    dice = (2 * (found * true).sum() + 100) / (found.sum() + true.sum() + 100)
    return (errors.mean(dim=(0, 2, 3)) * weights).sum() + _DICE_WEIGHT * (1 - dice)


def twin_loss(logits: Tensor, maps: Sequence[str]) -> Tensor:
    """How far every second image's maps are from the `twinned` maps of the one before, labelled or not."""
    weights = logits.new_tensor([_CROSS_ENTROPY_WEIGHTS[name] for name in maps])
    plain = torch.sigmoid(logits[::2, :, :-TWIN_SHIFT_PX, :-TWIN_SHIFT_PX].detach()).mT
    twin = logits[1::2, :, TWIN_SHIFT_PX:, TWIN_SHIFT_PX:]
    errors = functional.binary_cross_entropy_with_logits(twin, plain, reduction="none")
    return (errors.mean(dim=(0, 2, 3)) * weights).sum()


def verdict_loss(logits: Tensor, *, real: bool) -> Tensor:
    """How far the discriminator is from calling a batch real, or from calling it generated."""
    return functional.softplus(-logits if real else logits).mean()
