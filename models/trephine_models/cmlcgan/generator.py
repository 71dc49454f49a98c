"""The generator in PyTorch."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from trephine_models.cmlcgan.architecture import BATCH_NORM_EPSILON, IMAGE, Step, generator_steps
from trephine_models.cmlcgan.presets import Preset
from trephine_models.cmlcgan.weights import Weights

RARE_LOGIT = -3.0


def network_input(images: Tensor) -> Tensor:
    """Bytes as (batch, height, width, 3), to what the networks take."""
    return images.permute(0, 3, 1, 2).float() / 127.5 - 1


def _module(step: Step) -> nn.Module:
    match step.operation:
        case "convolve":
            convolution = nn.Conv2d(step.channels_in, step.channels, step.kernel, step.stride, step.padding, bias=False)
            return nn.Sequential(convolution, nn.BatchNorm2d(step.channels, BATCH_NORM_EPSILON), nn.ReLU(inplace=True))
        case "head":
            logits = nn.Conv2d(step.channels_in, step.channels, 1)
            nn.init.constant_(logits.get_parameter("bias"), RARE_LOGIT)
            return nn.Sequential(logits, nn.PixelShuffle(step.stride))
        case "pool":
            return nn.MaxPool2d(2)
        case "upsample":
            return nn.Upsample(scale_factor=2, mode="bilinear")
        case "join":
            return nn.Identity()


class Generator(nn.Module):
    """Gives the logits of every supervised head; the last is the prediction."""

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.plan = generator_steps(preset)
        self.last_use = {source: step.name for step in self.plan for source in step.inputs}
        self.steps = nn.ModuleDict({step.name: _module(step) for step in self.plan})

    @classmethod
    def from_weights(cls, weights: Weights) -> "Generator":
        generator = cls(weights.preset)
        generator.steps.load_state_dict({name: torch.tensor(value) for name, value in weights.tensors.items()})
        return generator

    def tensors(self) -> dict[str, NDArray[np.float32]]:
        """What a weights file holds."""
        return {name: value.cpu().contiguous().numpy().copy() for name, value in self.steps.state_dict().items()}

    def forward(self, images: Tensor) -> list[Tensor]:
        live = {IMAGE: images}
        for step in self.plan:
            inputs = [live.pop(name) if self.last_use[name] == step.name else live[name] for name in step.inputs]
            live[step.name] = self.steps[step.name](torch.cat(inputs, dim=1) if len(inputs) > 1 else inputs[0])
        return list(live.values())
