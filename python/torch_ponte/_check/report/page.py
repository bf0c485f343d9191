"""A report as one HTML page, which runs no script and loads nothing."""

import base64
import hashlib
from importlib import resources

import jinja2

from ..schema import Document
from . import charts, priorities, sections, wording


def render(document: Document) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    style = _read("page.css")
    return environment.from_string(_read("page.html")).render(
        document=wording.readable(document),
        style=style,
        # The page's policy allows the style sheet with this hash, and nothing else.
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        charts=charts,
        priorities=priorities,
        sections=sections,
        wording=wording,
    )


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
