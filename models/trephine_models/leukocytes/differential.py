"""The differential count."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scipy.special import betaincinv

from trephine_models.leukocytes.model import UNCLASSIFIED


@dataclass(frozen=True)
class Share:
    """One label's share of all cells, with its exact (Clopper–Pearson) 95% interval. It covers sampling error only."""

    label: str
    count: int
    total: int
    share: float
    ci_low: float
    ci_high: float


def differential(labels: Iterable[str], types: Sequence[str]) -> list[Share]:
    """A share for each type and for `unclassified`, which stays in the denominator. Empty if there are no cells."""
    counts = Counter(labels)
    total = counts.total()
    return [_share(name, counts[name], total) for name in (*types, UNCLASSIFIED)] if total else []


def _share(label: str, count: int, total: int) -> Share:
    low = float(betaincinv(count, total - count + 1, 0.025)) if count else 0.0
    high = float(betaincinv(count + 1, total - count, 0.975)) if count < total else 1.0
    return Share(label, count, total, count / total, low, high)
