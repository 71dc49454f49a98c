"""What the user asked of a run."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

import msgspec

from trephine.objects import classes
from trephine.objects.feature import Feature
from trephine.results.record import Provenance
from trephine.settings import Settings, check_mpp
from trephine_models.cmlcgan.weights import Weights

METHODS = ("network", "watershed")


@dataclass(frozen=True)
class Options:
    settings: Settings
    mpp: float | None = None
    roi_class: str | None = None
    weights: Weights | None = None
    """None for the `watershed` method."""
    device: str = "cpu"

    def __post_init__(self) -> None:
        check_mpp(self.mpp)

    @property
    def provenance(self) -> Provenance:
        if self.weights is None:
            return Provenance("watershed", "", classes.DETECTED[:3])
        sought = tuple(kind for kind, name in classes.MAP_NAMES.items() if name in self.weights.maps_taught)
        return Provenance("network", self.weights.hash, sought)

    def inputs_hash(self, fingerprint: str, pixel_size_um: object, annotations: Sequence[Feature]) -> str:
        """Of all that decides what is detected on a slide."""
        guides = [
            (one.geometry.wkb_hex, one.classification, one.name, one.id, one.plane)
            for one in annotations
            if classes.known_class(one.classification) not in classes.DETECTED
        ]
        asked = self.mpp, self.roi_class, self.provenance, self.settings.as_dict()
        inputs = version("trephine"), fingerprint, pixel_size_um, asked
        content = repr(inputs).encode() + b"".join(sorted(map(msgspec.json.encode, guides)))
        return hashlib.sha256(content).hexdigest()[:32]
