"""One QuPath object."""

from dataclasses import dataclass, field

from shapely import Geometry


@dataclass(frozen=True, slots=True)
class Feature:
    """A QuPath object, in full-resolution pixels. Areas are valid polygons or multipolygons."""

    geometry: Geometry
    object_type: str = "annotation"
    """`annotation`, `detection`, `cell`, `tile` or `tmaCore`."""
    classification: str | None = None
    """As the user spelt it; the parts of a derived class are joined by `: `."""
    nucleus: Geometry | None = None
    name: str | None = None
    id: str | None = None
    """QuPath's UUID."""
    colour: tuple[int, int, int] | None = None
    """Of the class."""
    measurements: dict[str, float] = field(default_factory=dict)
    plane: tuple[int, int] = (0, 0)
    """z and t."""
