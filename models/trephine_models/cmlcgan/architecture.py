"""The generator, UNet++ with dense convolution blocks, as a list of steps that any runtime can build."""

from dataclasses import dataclass
from typing import Literal

from trephine_models.cmlcgan.presets import Preset

IMAGE = "image"
STEM_WIDTH = 16
BATCH_NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Step:
    """One operation on the outputs of earlier steps.

    `convolve` has batch normalisation and ReLU behind it. `head` is a 1 × 1 convolution to logits, which are
    unfolded to `stride` times the resolution. `pool` is 2 × 2 max pooling and `upsample` is 2 × bilinear.
    """

    name: str
    operation: Literal["convolve", "head", "join", "pool", "upsample"]
    inputs: tuple[str, ...]
    channels_in: int
    channels: int
    kernel: int = 1
    stride: int = 1

    @property
    def padding(self) -> int:
        return (self.kernel - 1) // 2


class _Steps:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.channels = {IMAGE: 3}

    def add(
        self,
        name: str,
        operation: Literal["convolve", "head", "join", "pool", "upsample"],
        *inputs: str,
        channels: int = 0,
        kernel: int = 1,
        stride: int = 1,
    ) -> str:
        channels_in = sum(self.channels[source] for source in inputs)
        self.channels[name] = channels or channels_in
        self.steps.append(Step(name, operation, inputs, channels_in, self.channels[name], kernel, stride))
        return name

    def dense_block(self, name: str, source: str, width: int, layers: int, growth: int) -> str:
        """Each 3 × 3 layer sees the outputs of all before it, and the block passes all of them on."""
        if self.channels[source] != width:
            source = self.add(f"{name}_squeeze", "convolve", source, channels=width)
        parts = [source]
        for layer in range(layers):
            parts.append(self.add(f"{name}_layer{layer}", "convolve", source, channels=growth, kernel=3))
            source = self.add(f"{name}_join{layer}", "join", *parts)
        return source


def generator_steps(preset: Preset) -> list[Step]:
    """Takes an image scaled to -1..1. Every head is supervised in training; the last step is the one that counts."""
    plan, depth = _Steps(), len(preset.widths)
    source = IMAGE
    if preset.stem:
        source = plan.add("stem0", "convolve", source, channels=STEM_WIDTH, kernel=4, stride=2)
        source = plan.add("stem1", "convolve", source, channels=preset.widths[0], kernel=2, stride=2)
    blocks: dict[tuple[int, int], str] = {}
    for diagonal in range(depth):
        for column in range(diagonal + 1):
            level = diagonal - column
            name, width = f"x{level}{column}", preset.widths[level]
            if column:
                # Narrowing before the upsampling does the same work on a quarter of the pixels.
                below = plan.add(f"{name}_narrow", "convolve", blocks[level + 1, column - 1], channels=width // 2)
                below = plan.add(f"{name}_up", "upsample", below)
                source = plan.add(f"{name}_skips", "join", *(blocks[level, left] for left in range(column)), below)
            elif level:
                source = plan.add(f"{name}_down", "pool", blocks[level - 1, 0])
            if column == 0 or diagonal == depth - 1:
                blocks[level, column] = plan.dense_block(name, source, width, preset.layers[level], width // 2)
            else:
                blocks[level, column] = plan.dense_block(name, source, width // 2, preset.nested_layers, width // 2)
    scale = preset.image_px_per_map_px
    for column in range(1, depth):
        plan.add(f"head{column}", "head", blocks[0, column], channels=len(preset.maps) * scale**2, stride=scale)
    return plan.steps
