"""The Python interface: one function for each command. `docs/python.md` has examples."""

from trephine.analysis.batch import analyze
from trephine.analysis.review import measure
from trephine.analysis.run import Outcome
from trephine.errors import TrephineError
from trephine.settings import Settings, load_settings

__all__ = ["Outcome", "Settings", "TrephineError", "analyze", "load_settings", "measure"]
