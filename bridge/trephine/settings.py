"""Every setting of an analysis, in µm."""

import difflib
import hashlib
import math
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec

from trephine.errors import InputError, UsageError

MAX_BYTES = 2**16

_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Length = Annotated[float, msgspec.Meta(ge=0, le=1e4)]
_Area = Annotated[float, msgspec.Meta(ge=0, le=1e8)]

_MORPHOMETRY = (
    *("dense_cluster_gap_um", "loose_cluster_gap_um", "dwarf_below_diameter_um", "giant_above_diameter_um"),
    *("paratrabecular_gap_um", "core_segment_um"),
)


class Settings(msgspec.Struct, frozen=True, kw_only=True):
    """`docs/settings.md` says what each one means."""

    nucleus_threshold: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.35
    cell_expansion_um: Annotated[float, msgspec.Meta(ge=0, le=20)] = 7.0
    mk_min_area_um2: _Area = 130.0
    mk_min_confidence: _Share = 0.6
    adipocyte_min_area_um2: _Area = 300.0
    adipocyte_max_area_um2: _Area = 20000.0
    adipocyte_min_circularity: _Share = 0.3
    bone_min_area_um2: _Area = 1500.0
    min_sharpness: _Share = 0.17

    dense_cluster_gap_um: _Length = 8.0
    loose_cluster_gap_um: _Length = 30.0
    dwarf_below_diameter_um: _Length = 16.0
    giant_above_diameter_um: _Length = 45.0
    paratrabecular_gap_um: _Length = 20.0
    core_segment_um: Annotated[float, msgspec.Meta(ge=100, le=1e5)] = 1000.0

    tile_um: Annotated[float, msgspec.Meta(ge=64, le=2048)] = 1280.0
    float32: bool = False

    def as_dict(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)

    def with_morphometry_of(self, other: "Settings") -> "Settings":
        """What measuring again can change, as it detects nothing."""
        return msgspec.structs.replace(self, **{name: getattr(other, name) for name in _MORPHOMETRY})

    @property
    def hash(self) -> str:
        """Of the settings that are meant to change results."""
        meant = {name: float(value) for name, value in self.as_dict().items() if name not in ("tile_um", "float32")}
        return hashlib.sha256(msgspec.json.encode(meant, order="sorted")).hexdigest()[:16]


def check_mpp(mpp: float | None) -> None:
    if mpp is not None and not (math.isfinite(mpp) and mpp > 0):
        raise UsageError(f"--mpp is the pixel size in µm, and must be above 0; it is {mpp}.")


def load_settings(path: Path | None) -> Settings:
    """Read a TOML file of `name = value` lines. What it leaves out keeps its default."""
    if path is None:
        return Settings()
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"is larger than the limit of {MAX_BYTES >> 10} KiB for settings")
        stated = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        values = {name.casefold(): value for name, value in stated.items()}
        if len(values) < len(stated):
            raise ValueError("names a setting twice")
        for name in values.keys() - set(Settings.__struct_fields__):
            nearest = difflib.get_close_matches(name, Settings.__struct_fields__, n=1, cutoff=0)[0]
            raise ValueError(f"there is no setting '{name}'; the nearest is '{nearest}'")
        return msgspec.convert(values, Settings, strict=False)
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: is not TOML: {error}. Write lines such as `cell_expansion_um = 5.5`.") from error
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise InputError(f"{path}: {error}.") from error
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from error
