"""One page of a document as a tool's result."""

from stepwell.tools.contract import Result
from stepwell.tools.shapes import page_of, size_of
from stepwell.tools.workspace.documents.document import Document

BIG_TABLE_ROWS = 200
PREVIEW_CHARS = 3000
BIG_TABLE = "These are the first rows. To total, filter or count, use query_data."


def page_of_document(document: Document, offset: int, facts: Result, chars: int) -> Result:
    notes = [document.note, document.gaps and f"Not read: {document.gaps}."]
    facts = dict(facts)
    if document.kind in ("pdf", "pptx", "ppt"):
        facts["pages" if document.kind == "pdf" else "slides"] = len(document.places)
    if offset and (place := document.place_at(offset)):
        facts["starts_in"] = place
    if not document.text.strip():
        notes.append("It holds no text.")
    if document.sheets and not offset and len(document.text) > chars:
        keys = ("name", "rows", "columns", "offset")
        sheets = [dict(zip(keys, sheet, strict=True)) for sheet in document.sheets]
        while size_of(sheets) > chars / 3:
            del sheets[len(sheets) * 3 // 4 :]
            facts["sheets_in_all"] = len(document.sheets)
        facts["sheets"] = sheets
        if any(rows > BIG_TABLE_ROWS for _, rows, _, _ in document.sheets):
            notes.append(BIG_TABLE)
            chars = min(chars, size_of(facts) + PREVIEW_CHARS)
    if note := " ".join(filter(None, notes)):
        facts["note"] = note
    return page_of(document.text, offset, facts, chars)
