"""Fill an HTML template. A user's text stays text."""

import re
from itertools import groupby
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from harness.messages import printable

ASSETS = Path(__file__).parent / "assets"
LABEL_BREAKS = re.compile(r"(?<=[ ,])|(?=[\[+])")


def render_page(template: str, **content: Any) -> str:
    templates = Environment(loader=FileSystemLoader(ASSETS), autoescape=True, undefined=StrictUndefined)
    templates.filters["printable"] = printable
    templates.globals["spans"] = lambda texts: [(text, len(list(same))) for text, same in groupby(texts)]
    templates.globals["label_parts"] = LABEL_BREAKS.split
    return templates.get_template(template).render(**content)
