"""The sizes in which the generator is built, and the maps that each draws."""

from dataclasses import dataclass

MAPS = ("cell", "megakaryocyte", "nucleus", "centre", "adipocyte", "bone", "border")
"""Every map that a network can draw, each a probability of its own.

`cell` is nucleated cells other than megakaryocytes; `nucleus` is any nucleus; `centre` peaks once in each `cell`;
`border` lines the inside of each megakaryocyte and adipocyte, so that touching ones come apart.
"""


@dataclass(frozen=True)
class Preset:
    name: str
    pixel_size_um: float
    """Of the image that goes in."""
    maps: tuple[str, ...]
    widths: tuple[int, ...]
    """Channels at each level, finest first."""
    layers: tuple[int, ...]
    """3 × 3 layers in a dense block of the encoder or the last decoder, at each level."""
    nested_layers: int
    """3 × 3 layers in the blocks between them."""
    stem: bool
    """Whether the levels start at a quarter of the image's resolution, and the maps come out at half of it."""
    standard_colour: bool = False
    """Whether each slide's stain is first brought to one strength and hue, beyond the white balance."""

    @property
    def image_px_per_map_px(self) -> int:
        return 2 if self.stem else 1

    @property
    def map_pixel_size_um(self) -> float:
        return self.pixel_size_um * self.image_px_per_map_px

    @property
    def stride_px(self) -> int:
        """Image sides and tile corners are multiples of this, so that pooling sees the same grid in every tile."""
        return 2 ** (len(self.widths) - 1) * (4 if self.stem else 1)


PRESETS = {
    # The paper's third class, background, is what neither map claims.
    "paper": Preset("paper", 0.25, MAPS[:2], (32, 64, 128, 256, 512), (3, 3, 3, 3, 3), 3, stem=False),
    "slim": Preset("slim", 0.5, MAPS, (32, 48, 64, 96), (2, 2, 2, 3), 1, stem=True, standard_colour=True),
}

SMALL = Preset("small", 1.0, MAPS[:2], (12, 24, 32, 48, 64), (2, 2, 2, 2, 2), 1, stem=False)
"""The paper's layout at a size at which a laptop can train all the networks of a comparison."""
