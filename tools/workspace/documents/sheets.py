"""A workbook's sheets, with a line for each row that starts with the row's number."""

from __future__ import annotations

import datetime
import io
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stepwell.tools.workspace.documents.cell_details import Details, details_reader
from stepwell.tools.workspace.documents.document import (
    LEFT,
    MAX_CELLS,
    MERGED_NOTE,
    Document,
    Draft,
    Unreadable,
    cell_of,
    continued,
    encrypted,
)
from stepwell.tools.workspace.documents.office import read_office

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

Span = tuple[tuple[int, int], tuple[int, int]]


def read_workbook(data: bytes, kind: str) -> Document:
    import python_calamine as calamine

    try:
        book = calamine.load_workbook(io.BytesIO(data))
    except calamine.PasswordError:
        raise encrypted() from None
    except calamine.CalamineError:
        # The other parser knows more kinds of encryption, and Excel's oldest forms.
        return read_office(data, kind)
    draft, shapes, note = Draft(), [], ""
    details_of = details_reader(data, kind)
    for about in book.sheets_metadata:
        if about.typ != calamine.SheetTypeEnum.WorkSheet:
            continue
        sheet = _sheet(book, about.name, has_merges=kind != "ods")
        offset, details = draft.chars, details_of(about.name)
        draft.mark(f"sheet {about.name}")
        if about.visible != calamine.SheetVisibleEnum.Visible:
            draft.add("(This sheet is hidden.)")
        merged = sheet.merged_cell_ranges if kind != "ods" else []
        note = MERGED_NOTE if merged else note
        before = len(draft.lines)
        for line in _rows(sheet, details, merged):
            draft.add(line)
        shapes.append((about.name, len(draft.lines) - before, sheet.width, offset))
        for remark in details.remarks:
            draft.add(remark)
    return Document(draft.text, kind, draft.places, note, sheets=shapes)


def _sheet(book: CalamineWorkbook, name: str, *, has_merges: bool) -> CalamineSheet:
    from python_calamine import CalamineError

    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
        if sheet.height * sheet.width <= MAX_CELLS:
            return sheet
    except CalamineError as error:
        if "limit" not in str(error):
            raise
    raise Unreadable(
        f"expands past the limit of {MAX_CELLS:,} cells in sheet {name}, counting empty ones:"
        " it may have a stray cell far from the rest."
    )


def _rows(sheet: CalamineSheet, details: Details, merged: list[Span]) -> Iterator[str]:
    top, left = sheet.start or (0, 0)
    rows = sheet.to_python(preserve_errors=True)
    starting: dict[int, list[Span]] = {}
    for span in merged:
        starting.setdefault(span[0][0], []).append(span)
    open_spans: list[tuple[Span, str]] = []
    for index in sorted({*range(top, top + len(rows)), *details.formulas}):
        row = rows[index - top] if 0 <= index - top < len(rows) else []
        cells = [""] * left + [_text_of(value) if value != "" else "" for value in row]
        for column, write in details.formats.get(index, ()):
            value = row[column - left] if 0 <= column - left < len(row) else None
            if isinstance(value, int | float) and not isinstance(value, bool):
                cells[column] = write(value)
        for column, formula in details.formulas.get(index, ()):
            cells += [""] * (column + 1 - len(cells))
            cells[column] = cells[column] or cell_of(formula)
        open_spans = [(span, text) for span, text in open_spans if span[1][0] >= index]
        if not any(cells):
            continue
        open_spans += [(s, "".join(cells[s[0][1] :][:1])) for s in starting.get(index, ())]
        for ((first_row, first), (_, last)), text in open_spans:
            for column in range(first, min(last + 1, len(cells)) if text else 0):
                mark = LEFT if column > first else continued(text) if index > first_row else ""
                cells[column] = cells[column] or mark
        while not cells[-1]:
            cells.pop()
        yield f"{index + 1}: {' | '.join(cells)}"


def _text_of(value: object) -> str:
    match value:
        case str():
            return value if value.isprintable() and "|" not in value else cell_of(value)
        case float():
            # Excel keeps 15 digits. Any more are the noise of binary fractions.
            return f"{value:.0f}" if value.is_integer() and abs(value) < 1e21 else f"{value:.15g}"
        case bool():
            return str(value).upper()
        case datetime.datetime():
            nearest = value + datetime.timedelta(milliseconds=500 if value.year < 9999 else 0)
            return nearest.isoformat(" ", "seconds").removesuffix(" 00:00:00")
        case datetime.date():
            return value.isoformat()
        case datetime.timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    # An error cell holds its own words, such as #DIV/0!.
    return str(getattr(value, "value", value))
