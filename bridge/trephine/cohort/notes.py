"""Wording what was left out or assumed, so that nothing is dropped in silence."""

from collections.abc import Iterable


def naming(what: str, names: Iterable[str]) -> list[str]:
    """One note that lists `names`, or no note if there are none."""
    listed = ", ".join(dict.fromkeys(names))
    return [f"{what}: {listed}."] if listed else []
