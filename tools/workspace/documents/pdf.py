"""A PDF's text, page by page, with what was filled in or noted on it."""

from __future__ import annotations

import ctypes
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from stepwell.tools.workspace.documents.document import (
    Document,
    Draft,
    Unreadable,
    encrypted,
    ranges_of,
)
from stepwell.tools.workspace.documents.hyphens import LineEndHyphens
from stepwell.tools.workspace.documents.office import raised

if TYPE_CHECKING:
    from pypdfium2 import PdfDocument, PdfPage, PdfTextPage

# A scanner's stamp or a page number is no more than this.
STAMP_CHARS = 60
SCANNED = "scanned (a picture with no text)"
GARBLED = "in a font that does not say which letters it shows"
BROKEN = "damaged"
# Fonts map glyphs to these twins of common characters: radicals and ligatures.
TWINS = re.compile("[\u2e80-\u2fdf\ufb00-\ufb06]")
NO_LETTER = re.compile("[\x00\x01\x03-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
FIGURE = re.compile(r"\d[-−–]?\d+")


def read_pdf(data: bytes) -> Document:
    import pypdfium2

    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise encrypted() from None
        raise
    with closing(pdf):
        pdf.init_forms()
        pages = [_read_page(pdf, index) for index in range(len(pdf))]
    faults: dict[str, list[int]] = {}
    draft = Draft()
    hyphens = LineEndHyphens("\n".join(text for text, _ in pages))
    for number, (text, fault) in enumerate(pages, 1):
        draft.mark(f"page {number}")
        draft.add(hyphens.settled(text) + (f"\n(This page is {fault}.)" if fault else ""))
        if fault:
            faults.setdefault(fault, []).append(number)
    if faults and not any(text for text, _ in pages):
        raise Unreadable(f"has no text to read: every page is {' or '.join(faults)}.")
    gaps = "; ".join(f"page {ranges_of(numbers)}: {fault}" for fault, numbers in faults.items())
    return Document(draft.text, "pdf", draft.places, gaps=gaps)


def _read_page(pdf: PdfDocument, index: int) -> tuple[str, str]:
    """The text, and why some or all of it is missing."""
    import pypdfium2

    try:
        with closing(pdf[index]) as page, closing(page.get_textpage()) as letters:
            text = _with_powers(letters.get_text_bounded(), letters).replace("\r\n", "\n").strip()
            fault = SCANNED if len(text) < STAMP_CHARS and _is_picture(page, bool(text)) else ""
            if len(NO_LETTER.findall(text)) > max(len(text) / 3, 10):
                text, fault = "", GARBLED
            text = "\n".join([text, *_annotations(pdf, page)]).strip()
    except pypdfium2.PdfiumError:
        return "", BROKEN
    return TWINS.sub(lambda twin: unicodedata.normalize("NFKC", twin[0]), text), fault


def _is_picture(page: PdfPage, has_text: bool) -> bool:
    from pypdfium2 import raw

    if not has_text:
        return bool(raw.FPDFPage_CountObjects(page))
    boxes = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in boxes)
    return bool(area > page.get_width() * page.get_height() / 2)


def _with_powers(text: str, letters: PdfTextPage) -> str:
    """Ten to the sixth, or 10 with a footnote's mark, would otherwise read as 106."""
    from pypdfium2 import raw

    def height(index: int) -> float:
        x, y = ctypes.c_double(), ctypes.c_double()
        char = raw.FPDFText_GetCharIndexFromTextIndex(letters.raw, index)
        raw.FPDFText_GetCharOrigin(letters.raw, char, x, y)
        return y.value

    def is_raised(index: int, base: int) -> bool:
        if (rise := height(index) - height(base)) < 1:
            return False
        chars = (raw.FPDFText_GetCharIndexFromTextIndex(letters.raw, i) for i in (index, base))
        small, full = (
            box[3] - box[1] for box in map(partial(letters.get_charbox, loose=True), chars)
        )
        # Turned text rises as well, but keeps its size.
        return bool(small < 0.9 * full and rise < full)

    whole = letters.get_text_range() if FIGURE.search(text) else ""
    for figure in FIGURE.finditer(whole):
        first, end = figure.span()
        if is_raised(end - 1, first):
            split = next(i for i in range(first + 1, end) if is_raised(i, first))
            before = whole[max(first - 12, 0) : split]
            text = text.replace(before + whole[split:end], before + raised(whole[split:end]), 1)
    # PDFium takes the drop after a superscript for a new line.
    return re.sub("(?<=[⁰¹²³⁴-⁹])\r\n(?=[ ,.)])", "", text)


def _annotations(pdf: PdfDocument, page: PdfPage) -> Iterator[str]:
    """A form's entries and people's comments are no part of a page's own text."""
    from pypdfium2 import raw

    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetSubtype(note)
        if kind == raw.FPDF_ANNOT_WIDGET and pdf.formenv:
            name = _string(partial(raw.FPDFAnnot_GetFormFieldName, pdf.formenv, note))
            value = _string(partial(raw.FPDFAnnot_GetFormFieldValue, pdf.formenv, note))
            if value not in ("", "Off"):
                yield f"(Form field {name}: {value})"
        elif kind not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP) and (
            words := _string(partial(raw.FPDFAnnot_GetStringValue, note, b"Contents"))
        ):
            yield f"(Comment: {words})"
        raw.FPDFPage_CloseAnnot(note)


def _string(get: Callable[[object, int], int]) -> str:
    size = get(None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    get(buffer, size)
    return bytes(buffer).decode("utf-16-le", "replace").strip("\0 \r\n")
