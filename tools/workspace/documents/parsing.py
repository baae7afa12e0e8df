"""Any file's bytes as a document. This runs in the child process."""

import gc
import re

from stepwell.errors import ToolError
from stepwell.text import Decoded, NotText, read_text
from stepwell.tools.workspace.documents import kinds, matching, office, pdf, sheets
from stepwell.tools.workspace.documents.document import Document, Unreadable, damaged
from stepwell.tools.workspace.documents.markup import is_markup, read_markup


def parse(name: str, data: bytes, country: str = "", encoding: str = "") -> Document:
    if kinds.is_image(data):
        raise Unreadable("is an image, with no text to search.")
    if not (kind := kinds.kind_of(name, data)):
        return _read_plain(kinds.claimed_by(name), data, country, encoding)
    try:
        if kind == "pdf":
            return pdf.read_pdf(data)
        if kind in ("docx", "doc", "pptx", "ppt"):
            return office.read_office(data, kind)
        return sheets.read_workbook(data, kind)
    except (ToolError, MemoryError):
        raise
    # A parser that is written in Rust reports a fault of its own as a BaseException.
    except BaseException:
        raise damaged(kinds.NAMES[kind]) from None


def parse_for_search(name: str, data: bytes, country: str, encoding: str) -> tuple[Document, bytes]:
    # Looking for cycles among a large sheet's cells would take a quarter of the time.
    gc.disable()
    try:
        document = parse(name, data, country, encoding)
    finally:
        gc.enable()
    return document, matching.squeeze(matching.searchable(document))


def _read_plain(claimed: str, data: bytes, country: str, encoding: str) -> Document:
    if claimed and not data:
        raise Unreadable("is damaged or incomplete: it is empty.")
    try:
        found = _decode(data, country, encoding)
    except NotText as error:
        if claimed and not encoding:
            raise damaged(kinds.NAMES[claimed]) from None
        raise Unreadable(f"{error}.") from None
    text, notes = found.text.replace("\r\n", "\n").replace("\r", "\n"), [found.note]
    if claimed and text.startswith(("{\\rtf", "MIME-Version:")):
        raise Unreadable("is really an RTF file or a web archive: ask for it as DOCX or XLSX.")
    if claimed:
        notes.append(f"it is not {kinds.NAMES[claimed]}, but text under that name")
        text = read_markup(text) if is_markup(text) else text
    return Document(text, note="; ".join(filter(None, notes)))


def _decode(data: bytes, country: str, encoding: str) -> Decoded:
    # Few bytes but those of UTF-16 have a zero at every other place.
    is_wide = re.match(rb"(?:[\t-~]\0){4}|(?:\0[\t-~]){4}", data)
    return read_text(data, country, encoding or ("utf-16" if is_wide else ""))
