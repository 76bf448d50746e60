"""Drawings as a page holds them: for a screen, for a phone and for print."""

import base64
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from harness.plugins.hashing import digest
from harness.reporting.figures.drawing import Drawing, as_pdf, as_svg, styled
from harness.results.store import file_name
from harness.results.versions import group_by

PHONE_WIDTH, PHONE_HEIGHT = 3.6, 1000
FILES = "*-" + "[0-9a-f]" * 8 + ".pdf"


@dataclass(frozen=True)
class Sheet:
    svg: str
    """In base 64."""
    pdf: bytes
    file: str

    @property
    def pdf_address(self) -> str:
        """The page holds its PDFs, so that it can be copied alone."""
        return f"data:application/pdf;base64,{base64.b64encode(self.pdf).decode()}"


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    sheets: list[Sheet]
    """Several if it is taller than a page."""
    phone_svg: str


def render(draw: Callable[[], Iterable[Drawing]], width: float, scope: str = "") -> list[Picture]:
    with styled(PHONE_WIDTH, PHONE_HEIGHT):
        for_phones = {each.title: as_svg(each.figure) for each in draw()} if width > PHONE_WIDTH else {}
    pictures = []
    with styled(width):
        for parts in group_by(draw(), lambda drawing: drawing.title):
            title, sheets = parts[0].title, []
            for number, part in enumerate(parts, 1):
                words = [word for word in (scope, title, str(number) if number > 1 else "") if word]
                file = f"{'-'.join(file_name(word).lower() for word in words)}-{digest(words)[:8]}.pdf"
                sheets.append(Sheet(as_svg(part.figure), as_pdf(part.figure, ": ".join(words)), file))
            pictures.append(Picture(title, parts[0].caption, sheets, for_phones.get(title, "")))
    return pictures
