"""The conditional discriminator of CMLcGAN."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class Discriminator(nn.Module):
    """Four stride-2 layers over an image and its maps, then one to a single channel, whose mean is the verdict."""

    def __init__(self, maps: int, width: int) -> None:
        super().__init__()
        widths = [3 + maps, width, 2 * width, 4 * width, 8 * width]
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise(widths):
            convolution = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False)
            self.layers.append(nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2, inplace=True)))
        self.layers.append(nn.Conv2d(widths[-1], 1, 3, padding=1))

    def forward(self, images: Tensor, maps: Tensor) -> Tensor:
        """One logit per image: how likely it is that the maps are true labels."""
        images = functional.adaptive_avg_pool2d(images, (maps.shape[2], maps.shape[3]))
        return self.layers(torch.cat([images, maps], dim=1)).mean(dim=(1, 2, 3))
