"""The Groovy scripts as text: where they are, and their settings."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path

from trephine.errors import InputError, UsageError

LIBRARY = "trephine_library"
_IN_WHEEL = Path(__file__).parent / "scripts"
SCRIPTS = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[3] / "qupath_scripts"

Setting = bool | int | float | str | list["Setting"] | dict[str, "Setting"] | None


def shipped_scripts() -> list[Path]:
    return sorted(SCRIPTS.glob("*.groovy"))


def library_sources() -> list[Path]:
    return sorted((SCRIPTS / LIBRARY).glob("*.groovy"))


def find_script(script: str | Path) -> Path:
    """A Groovy file, or one of Trephine's scripts by its number or name, such as `2` or `cellularity`."""
    if Path(script).is_file():
        return Path(script).absolute()
    names = {path: path.stem.lower().split("_")[1:] for path in shipped_scripts()}
    for path, (number, name) in names.items():
        if str(script).lower() in (number, name, path.stem.lower(), path.name.lower()):
            return path
    raise UsageError(f"{script}: is neither a file nor one of {', '.join(name for _, name in names.values())}.")


def script_text(script: Path, settings: Mapping[str, Setting] = {}) -> str:
    """The script with new values on its `def NAME = ...` lines. Unless it names a Python, it gets this one."""
    try:
        text = script.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise InputError(f"{script}: is not UTF-8 text. Save it again from QuPath's script editor.") from error
    if re.search(r"^def python = 'python'$", text, re.MULTILINE):
        settings = {"python": sys.executable, **settings}
    for name, value in settings.items():
        # A value takes one line, or runs from a lone `[` to the `]` that starts a line.
        found = re.search(rf"^def {re.escape(name)} = (\[\n(?s:.*?)\n\]|.*)$", text, re.MULTILINE)
        if found is None:
            raise UsageError(f"{script}: has no setting `{name}`, that is, no line that starts `def {name} = `.")
        if re.match(r"(true|false)\s*(//|$)", found[1]) and not isinstance(value, bool):
            raise UsageError(f"{script}: the setting `{name}` is true or false; it got {value!r}.")
        # Naming some keys of a map keeps the rest. They are added on a new line, as a comment may end the old one.
        merge = isinstance(value, dict) and found[1].startswith("[")
        literal = f"{found[1]}\n{name} += {_literal(value)}" if merge else _literal(value)
        text = text[: found.start(1)] + literal + text[found.end(1) :]
    return text


def _literal(value: Setting) -> str:
    if isinstance(value, str):
        return _quoted(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return f"[{', '.join(f'{_quoted(key)}: {_literal(item)}' for key, item in value.items()) or ':'}]"
    return "null" if value is None else str(value).lower()


def _quoted(text: str) -> str:
    """In single quotes, which interpolate nothing."""
    return "'" + text.translate({ord("\\"): r"\\", ord("'"): r"\'", ord("\n"): r"\n", ord("\r"): r"\r"}) + "'"
