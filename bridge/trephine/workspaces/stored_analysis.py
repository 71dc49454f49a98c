"""What a project remembers of the analysis that made an image's objects. `Origin.groovy` writes it."""

from typing import Any

import msgspec
import shapely

from trephine.results.record import Provenance


class StoredAnalysis(msgspec.Struct, frozen=True):
    """Its fields are those of `run.json`, apart from the area."""

    method: str
    model_hash: str
    classes: tuple[str, ...]
    area_wkb: str
    settings: dict[str, Any] = {}
    mpp_given: float | None = None
    roi_class: str | None = None

    @property
    def provenance(self) -> Provenance:
        return Provenance(self.method, self.model_hash, self.classes)

    @property
    def area(self) -> shapely.Geometry:
        """What was searched: the ROIs less the artifacts, in full-resolution pixels."""
        return shapely.from_wkb(self.area_wkb)
