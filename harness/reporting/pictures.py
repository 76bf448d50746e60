"""Draw figures for the page, for a phone and for print."""

import base64
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from harness.plugins.hashing import digest
from harness.reporting.figures.drawing import Drawing, as_pdf, as_svg, styled
from harness.results.store import file_name

PHONE_WIDTH = 3.6
FILES = "*-" + "[0-9a-f]" * 8 + ".pdf"


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    svg: str
    phone_svg: str
    """Both in base 64."""
    pdf: bytes
    file: str

    @property
    def pdf_address(self) -> str:
        """The page holds its PDFs, so that it can be copied alone."""
        return f"data:application/pdf;base64,{base64.b64encode(self.pdf).decode()}"


def render(draw: Callable[[], Iterable[Drawing]], width: float, scope: str = "") -> list[Picture]:
    with styled(min(width, PHONE_WIDTH)):
        for_phones = [as_svg(each.figure) for each in draw()] if width > PHONE_WIDTH else []
    pictures = []
    with styled(width):
        for number, drawing in enumerate(draw()):
            # A PDF travels without the page, so it says itself what data it shows.
            parts = [part for part in (scope, drawing.title) if part]
            svg, pdf = as_svg(drawing.figure), as_pdf(drawing.figure, ": ".join(parts))
            file = f"{'-'.join(file_name(part).lower() for part in parts)}-{digest([parts, number])[:8]}.pdf"
            phone_svg = for_phones[number] if for_phones else ""
            pictures.append(Picture(drawing.title, drawing.caption, svg, phone_svg, pdf, file))
    return pictures
