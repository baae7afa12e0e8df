"""Loads a file's cells as text into the columns c0, c1 and so on. Nothing is interpreted yet."""

from __future__ import annotations

import contextlib
import csv
import datetime
import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING

from stepwell.text import NotText, read_text
from stepwell.tools.workspace.documents.cell_details import details_reader
from stepwell.tools.workspace.documents.document import MAX_CELLS, Unreadable, damaged, encrypted
from stepwell.tools.workspace.tables.source import TableFile, literal
from stepwell.tools.workspace.tables.tidying.values import is_number

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection
    from python_calamine import CalamineSheet, CalamineWorkbook

DELIMITERS = "\t;,|，"
SAMPLE_CHARS = 2**17
SAMPLE_ROWS = 200
MAX_COLUMNS = 2000


@dataclass
class Grid:
    db: DuckDBPyConnection
    table: str
    file: TableFile
    width: int = 0
    delimiter: str = ""
    lengths: dict[str, int] = field(default_factory=dict)
    """How many cells each of a text's first lines has, by the text of its cells."""
    notes: list[str] = field(default_factory=list)

    def rows(self, clause: str) -> list[tuple[int, list[str]]]:
        found = self.db.execute(f"SELECT rowid, * FROM {self.table} {clause}").fetchall()
        return [(row[0], [cell or "" for cell in row[1:]]) for row in found]

    def delete(self, condition: str) -> int:
        [(count,)] = self.db.execute(f"DELETE FROM {self.table} WHERE {condition}").fetchall()
        return int(count)

    def decode(self, data: bytes) -> str:
        try:
            found = read_text(data, self.file.country, self.file.options.get("encoding", ""))
        except NotText as error:
            raise Unreadable(f"{error}.") from None
        if found.note:
            other = self.file.read_with("encoding='…'")
            self.notes.append(f"{found.note}. If text is garbled, use {other}.")
        return found.text

    def load_text(self, data: bytes) -> None:
        import duckdb

        given = self.file.options.get("delim", "").replace("\\t", "\t")[:1]
        text, self.delimiter = delimited(self.decode(data), given)
        if re.match(r"\s*<(?:[?!]|html|table|meta)", text, re.IGNORECASE):
            raise Unreadable("is a web page or XML, not a table: ask for it as CSV or XLSX.")
        first = sample_rows(text[:SAMPLE_CHARS], self.delimiter)
        self.lengths = {"".join(map(str.strip, row)): len(row) for row in first}
        # The quick reader takes neither a stray quote nor a late row that is longer.
        if text.count('"') % 2 == 0:
            with contextlib.suppress(duckdb.InvalidInputException):
                return self._load(text, self.delimiter, max(map(len, first), default=1))
        return self._load_rows(_all_rows(text, self.delimiter))

    def load_sheet(self, data: bytes, kind: str) -> None:
        import python_calamine as calamine

        try:
            book = calamine.load_workbook(io.BytesIO(data))
            sheet = self._choose(book, kind)
        except calamine.PasswordError:
            raise encrypted() from None
        except calamine.CalamineError:
            raise damaged("a workbook") from None
        last_row, last_column = sheet.end or (0, 0)
        if last_row * last_column > MAX_CELLS:
            raise Unreadable(f"expands past the limit of {MAX_CELLS:,} cells.")
        values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        rows = [[cell if type(cell) is str else _text_of(cell) for cell in row] for row in values]
        # A formula that was never worked out is no empty cell.
        for index, formulas in details_reader(data, kind)(sheet.name).formulas.items():
            rows += [[] for _ in range(index + 1 - len(rows))]
            for column, formula in formulas:
                rows[index] += [""] * (column + 1 - len(rows[index]))
                rows[index][column] = rows[index][column] or formula
        if kind != "ods":
            self._unmerge(rows, sheet)
        self._load_rows(rows)

    def _choose(self, book: CalamineWorkbook, kind: str) -> CalamineSheet:
        from python_calamine import SheetTypeEnum, SheetVisibleEnum

        sheets = [about for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
        sheets.sort(key=lambda about: about.visible != SheetVisibleEnum.Visible)
        names = [about.name for about in sheets]
        wanted = self.file.options.get("sheet", "").strip().casefold()
        for name in (name for name in names if wanted in ("", name.strip().casefold())):
            sheet = book.get_sheet_by_name(name, load_merged_cells=kind != "ods")
            if wanted or sheet.height:
                break
        else:
            raise Unreadable(f"was not found. The sheets: {names}." if wanted else "is empty.")
        if not wanted and len(names) > 1:
            other = literal(f"{self.file.name}#{next(n for n in names if n != name)}")
            self.notes.append(f"only the sheet {name} of {names} was read. Name one as {other}.")
        return sheet

    def _unmerge(self, rows: list[list[str]], sheet: CalamineSheet) -> None:
        """A label holds for each row that it spans. A number must still be counted once."""
        numbers = []
        for (top, column), (bottom, _) in sheet.merged_cell_ranges or ():
            if bottom == top or top >= len(rows) or column >= len(rows[top]):
                continue
            if is_number(text := rows[top][column]):
                numbers.append(text)
                continue
            for row in rows[top + 1 : bottom + 1]:
                if any(row) and column < len(row):
                    row[column] = text
        if numbers:
            self.notes.append(
                f"a number in merged cells, such as {numbers[0]}, is in its first row only."
            )

    def _load_rows(self, rows: Sequence[Sequence[str]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL).writerows(rows)
        self._load(text.getvalue(), ",", max(map(len, rows), default=1))

    def _load(self, text: str, delimiter: str, width: int) -> None:
        if width > MAX_COLUMNS:
            raise Unreadable(f"has more than the limit of {MAX_COLUMNS} columns.")
        self.width = max(width, 1)
        path = self.file.copy.with_suffix(".cells")
        path.write_bytes(text.encode())
        # Short rows and quoted line breaks cannot both be read in parallel.
        is_parallel = '"' not in text
        columns = ", ".join(f"c{index}: 'VARCHAR'" for index in range(self.width))
        self.db.execute(
            f"CREATE TABLE {self.table} AS FROM read_csv({literal(str(path))}, auto_detect=false,"
            f" columns={{{columns}}}, delim={literal(delimiter)}, quote='\"', escape='\"',"
            f" header=false, null_padding=true, strict_mode=true, parallel={is_parallel})"
        ).fetchall()


def delimited(text: str, given: str = "") -> tuple[str, str]:
    """A table's text with plain line ends, and the character between its cells."""
    text = text.lstrip("\ufeff").rstrip("\x1a\0")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if declared := re.match(r'"?sep=(.)"?[,;\t]*\n', text, re.IGNORECASE):
        text = text[declared.end() :]
    csv.field_size_limit(2**30)
    return text, given or (declared[1] if declared else _delimiter_of(text[:SAMPLE_CHARS]))


def sample_rows(sample: str, delimiter: str) -> list[list[str]]:
    rows = csv.reader(io.StringIO(sample), delimiter=delimiter, skipinitialspace=True)
    return list(islice(filter(None, rows), SAMPLE_ROWS))


def _delimiter_of(sample: str) -> str:
    """The one that cuts the most rows alike. The comma loses a tie, as numbers hold it too."""

    def score(delimiter: str) -> float:
        rows = sample_rows(sample, delimiter)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        if widths.total() < (2 if len(rows) > 1 else 1):
            return 0
        # A short row still speaks for its delimiter, though less than a full one.
        return (widths.total() + max(widths.values()) / 4) / len(rows)

    first, *rest = sample.strip().split("\n")[:SAMPLE_ROWS]
    best = max(DELIMITERS, key=lambda d: (score(d), d in first))
    is_list = score(best) <= 0.3 or all(map(is_number, filter(None, rest)))
    # One column is cut at a character that no text holds.
    return "\x1f" if is_list and not set(first) & set(DELIMITERS) else best


def _all_rows(text: str, delimiter: str) -> list[list[str]]:
    # With a closed quote, this last line is a row of its own.
    lines = io.StringIO(text + "\n\n")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, starts = [], [1]
    for row in reader:
        rows.append(row)
        starts.append(reader.line_num + 1)
    spanning = [n for n, row in enumerate(rows) if starts[n + 1] - starts[n] > 1]
    each = text.split("\n") if spanning else []
    for number in spanning:
        record = "\n".join(each[starts[number] - 1 : starts[number + 1] - 1])
        try:
            list(csv.reader([record], delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            raise Unreadable(f'has a " in line {starts[number]} that is never closed.') from None
    return rows


def _text_of(value: object) -> str:
    if isinstance(value, float):
        # Excel keeps 15 digits. Any more are the noise of binary fractions.
        text = f"{value:.0f}" if value.is_integer() and abs(value) < 1e21 else f"{value:.15g}"
        # As text, 1.234 could be a thousand and more.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(value, datetime.datetime):
        nearest = value + datetime.timedelta(milliseconds=500 if value.year < 9999 else 0)
        return nearest.isoformat(" ", "seconds")
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(getattr(value, "value", value))
