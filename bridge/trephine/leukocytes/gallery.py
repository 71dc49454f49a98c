"""The cells that a report shows: of each label, a fixed number of the most doubtful."""

from bisect import insort
from dataclasses import dataclass

from trephine_models.leukocytes.model import UNCLASSIFIED, Call
from trephine_models.leukocytes.segmentation import Cell

MOST_OF_A_TYPE = 48
MOST_UNCLASSIFIED = 120


@dataclass(frozen=True)
class Portrait:
    slide: str
    number: int
    call: Call
    cell: Cell | None

    @property
    def order(self) -> tuple[float, float]:
        return round(max(self.call.probabilities.values(), default=0), 2), -self.call.strangeness


class Gallery:
    def __init__(self) -> None:
        self.by_label: dict[str, list[Portrait]] = {}

    def offer(self, portrait: Portrait) -> None:
        label = portrait.call.label
        kept = self.by_label.setdefault(label, [])
        insort(kept, portrait, key=lambda one: one.order)
        del kept[MOST_UNCLASSIFIED if label == UNCLASSIFIED else MOST_OF_A_TYPE :]

    def absorb(self, other: "Gallery") -> None:
        for portraits in other.by_label.values():
            for portrait in portraits:
                self.offer(portrait)
