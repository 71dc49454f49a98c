"""The networks of the CMLcGAN paper's Table 1, at the widths of a preset without a stem."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from trephine_models.cmlcgan.generator import RARE_LOGIT, Generator
from trephine_models.cmlcgan.presets import Preset


def _layers(*widths: int, stride: int = 1) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        layers.extend(
            [nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        )
    return layers


def _encoder(widths: Sequence[int]) -> nn.ModuleList:
    return nn.ModuleList(_layers(inputs, outputs, outputs) for inputs, outputs in pairwise([3, *widths]))


def _score(inputs: int, preset: Preset, bias: float = RARE_LOGIT) -> nn.Conv2d:
    score = nn.Conv2d(inputs, len(preset.maps), 1)
    nn.init.constant_(score.get_parameter("bias"), bias)
    return score


def _enlarged(features: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(features, like.shape[2:], mode="bilinear")


class Fcn(nn.Module):
    """Scores at a 32nd of the resolution, added to those of the finer levels down to `stride`."""

    def __init__(self, preset: Preset, stride: int) -> None:
        super().__init__()
        self.encoder, self.top = _encoder(preset.widths), _layers(preset.widths[-1], preset.widths[-1])
        finer = preset.widths[-2::-1][: {32: 0, 16: 1, 8: 2}[stride]]
        self.scores = nn.ModuleList([_score(preset.widths[-1], preset), *(_score(w, preset, 0) for w in finer)])

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = [images]
        for block in self.encoder:
            levels.append(functional.max_pool2d(block(levels[-1]), 2, ceil_mode=True))
        logits = self.scores[0](self.top(levels.pop()))
        for score in self.scores[1:]:
            logits = _enlarged(logits, levels[-1]) + score(levels.pop())
        return [_enlarged(logits, images)]


class SegNet(nn.Module):
    """No skip connections: the decoder unpools to where the encoder's maxima were."""

    def __init__(self, preset: Preset) -> None:
        super().__init__()
        self.encoder, self.score = _encoder(preset.widths), _score(preset.widths[0], preset)
        self.decoder = nn.ModuleList(_layers(wide, narrow, narrow) for wide, narrow in pairwise(preset.widths[::-1]))
        self.last = _layers(preset.widths[0], preset.widths[0])

    def forward(self, images: Tensor) -> list[Tensor]:
        features = self.encoder[0](images)
        maxima: list[Tensor] = []
        for block in self.encoder[1:]:
            features, where = functional.max_pool2d(features, 2, return_indices=True)
            features, maxima = block(features), [where, *maxima]
        for block, where in zip(self.decoder, maxima, strict=True):
            features = functional.max_unpool2d(block(features), where, (2, 2))
        return [self.score(self.last(features))]


class UNet(nn.Module):
    """With `strided`, Pix2pix's generator: one layer a level, and strides in place of pooling."""

    def __init__(self, preset: Preset, *, strided: bool = False) -> None:
        super().__init__()
        widths, repeats = preset.widths, 1 if strided else 2
        self.first, self.score = _layers(3, *[widths[0]] * repeats), _score(widths[0], preset)
        self.down = nn.ModuleList(
            _layers(narrow, wide, stride=2) if strided else nn.Sequential(nn.MaxPool2d(2), _layers(narrow, wide, wide))
            for narrow, wide in pairwise(widths)
        )
        self.up = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for wide, narrow in pairwise(widths[::-1]))
        self.fuse = nn.ModuleList(_layers(2 * width, *[width] * repeats) for width in widths[-2::-1])

    def forward(self, images: Tensor) -> list[Tensor]:
        levels = [self.first(images)]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for up, fuse in zip(self.up, self.fuse, strict=True):
            features = fuse(torch.cat([up(features), levels.pop()], dim=1))
        return [self.score(features)]


CONTENDERS: dict[str, tuple[Callable[[Preset], nn.Module], bool]] = {
    "FCN-8s": (lambda preset: Fcn(preset, 8), False),
    "FCN-16s": (lambda preset: Fcn(preset, 16), False),
    "FCN-32s": (lambda preset: Fcn(preset, 32), False),
    "SegNet": (SegNet, False),
    "Pix2pix": (lambda preset: UNet(preset, strided=True), True),
    "UNet": (UNet, False),
    "UNet++": (Generator, False),
    "CMLcGAN": (Generator, True),
}
"""How to build each, and whether it is trained against the discriminator."""
