"""How one image fared, in work that goes on after a failure."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Outcome:
    image: str
    error: str = ""
    """Empty if all went well."""
