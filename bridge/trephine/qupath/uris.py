"""The files that one of QuPath's `ServerBuilder`s names, in its JSON form."""

import copy
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit


def first_file(builder: dict[str, Any]) -> Path:
    """For an image on a server, a path that does not exist."""
    return Path(_location(next(_uri_holders(builder), {"uri": "(no file)"})["uri"]))


def remapped(builder: dict[str, Any], folders: Mapping[str, str]) -> dict[str, Any]:
    """A copy, in which each file that lies under a key of `folders` is looked for under its value instead."""
    builder = copy.deepcopy(builder)
    for holder in _uri_holders(builder):
        location = _location(holder["uri"])
        for old in sorted(folders, key=len, reverse=True):
            prefix = old.replace("\\", "/").rstrip("/")
            if (location + "/").startswith(prefix + "/"):
                moved = Path(folders[old], location[len(prefix) :].lstrip("/"))
                holder["uri"] = moved.expanduser().absolute().as_uri()
                break
    return builder


def _uri_holders(node: Any) -> Iterator[dict[str, Any]]:
    """The parts of a builder that name a file. A cropped or rotated image wraps the builder of the whole."""
    if isinstance(node, dict) and isinstance(node.get("uri"), str):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _uri_holders(child)


def _location(uri: str) -> str:
    """As `/folder/file`, `C:/folder/file` or `//server/share/file`, whichever system the project was made on."""
    parts = urlsplit(uri)
    if parts.scheme != "file":
        return uri
    path = unquote(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path)
    return re.sub(r"^/(?=[A-Za-z]:)", "", path)
