"""Arguments that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from trephine.errors import UsageError


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"
    mps = "mps"


InputsArgument = Annotated[
    list[Path], typer.Argument(metavar="INPUT...", help="A slide, a folder of slides, a .qpproj or its folder.")
]
MppOption = Annotated[float | None, typer.Option(metavar="F", help="Pixel size in µm, in place of the slide's own.")]
DeviceOption = Annotated[Device, typer.Option(help="Where the network runs.")]
RemapOption = Annotated[list[str] | None, typer.Option(metavar="OLD=NEW", help="A project's image folder has moved.")]
SettingsOption = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of settings.")]
SeedOption = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]


def remapping(pairs: list[str] | None) -> dict[str, str]:
    if wrong := [pair for pair in pairs or () if not all(pair.partition("="))]:
        raise UsageError(f"--remap takes OLD=NEW, two folders; it got '{wrong[0]}'.")
    return {old: new for old, _, new in (pair.partition("=") for pair in pairs or ())}
