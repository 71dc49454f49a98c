"""What all reports share: the template engine, and pictures that live inside the page."""

import base64
import io
import math
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import jinja2

from trephine.files import write_file
from trephine.slides.slide import Rgb

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def _number(value: float | None, form: str = ",.2f") -> str:
    return "–" if value is None or math.isnan(value) else format(value, form)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("trephine.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["number"] = _number


def write_page(path: Path, template: str, **values: Any) -> None:
    """Render a template that extends `base.html`. Every value is escaped."""
    write_file(path, _TEMPLATES.get_template(template).render(version=version("trephine"), **values))


def image_uri(pixels: Rgb) -> str:
    """A picture as a JPEG `data:` URI."""
    _, jpeg = cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 88])
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()


def figure_uri(figure: "Figure") -> str:
    """A plot as a PNG `data:` URI."""
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
