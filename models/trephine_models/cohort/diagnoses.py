"""Diagnoses as people type them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from trephine_models.cohort.metrics import Interval, share_interval
from trephine_models.cohort.model import INDETERMINATE, Prediction


def diagnosis_key(text: str) -> str:
    """The same for `pre-PMF`, `Pre PMF` and `prePMF`. `Ph-` and `Ph+` differ, as do `-1` and `1`, or `1-2` and `12`."""
    plain = re.sub(r"[‐-―−]", "-", unicodedata.normalize("NFKC", text).casefold().strip(" ."))  # noqa: RUF001
    return re.sub(r"(?<=[^\d\s_,-])[\s_,-]+(?=\w)|(?<=\d)[\s_,-]+(?=[^\W\d])", "", plain)


def is_unclassifiable(diagnosis: str) -> bool:
    return diagnosis_key(diagnosis) in ("mpnnos", "mpnu", "mpnunclassifiable", "mpnnototherwisespecified")


def alternatives(text: str, classes: Sequence[str]) -> list[str]:
    """The diagnoses that a cell allows: `pre-PMF-/ET-like` allows two, and `unchanged (>LDH)` or `MPN-NOS` none."""
    if diagnosis_key(text) in map(diagnosis_key, classes):
        return [text]
    parts = re.split(r"[/|;]|\s(?:or|vs\.?)\s", re.sub(r"\(.*?\)", "", text), flags=re.IGNORECASE)
    names = (re.sub(r"[\s-]*(like)?[\s?]*$", "", part.strip(), flags=re.IGNORECASE) for part in parts)
    return [
        name for name in names if name and name.casefold() not in ("unchanged", "none") and not is_unclassifiable(name)
    ]


def agrees(prediction: Prediction, reference: str) -> bool | None:
    """Whether the top class is one that `reference` allows; None if it allows none."""
    allowed = alternatives(reference, list(prediction.scores))
    return diagnosis_key(prediction.top_class) in map(diagnosis_key, allowed) if allowed else None


@dataclass(frozen=True)
class Concordance:
    agree: int
    compared: int
    share: float | None
    share_ci: Interval | None
    agree_when_called: int
    called: int
    """The patients compared whose call is not indeterminate."""


def concordance(predictions: Sequence[Prediction], references: Sequence[str]) -> Concordance:
    verdicts = [
        (agrees(one, text), one.call != INDETERMINATE) for one, text in zip(predictions, references, strict=True)
    ]
    compared = [verdict for verdict, _ in verdicts if verdict is not None]
    called = [verdict for verdict, sure in verdicts if verdict is not None and sure]
    share = sum(compared) / len(compared) if compared else None
    interval = None if share is None else share_interval(share, len(compared))
    return Concordance(sum(compared), len(compared), share, interval, sum(called), len(called))
