"""What the reader of a sheet's values leaves out: number formats, comments and text boxes."""

import contextlib
import functools
import html
import io
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from stepwell.tools.workspace.documents.document import cell_of
from stepwell.tools.workspace.documents.word import part_of

Writer = Callable[[float], str]

BUILT_IN = {2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%"}
LITERAL = re.compile(r'"([^"]*)"|\\(.)|\[\$([^-\]]*)[^\]]*\]|\[[^\]]*\]|[_*].')
NUMBER = re.compile(r"([^0#?]*)([0#,]*[0#])(?:\.([0#]*))?([^0#?,]*)")
CELL = rb'<(?:\w+:)?c r="([A-Z]+)(\d+)"'
# A program that writes formulas without working them out leaves them with no value.
BARE_FORMULA = re.compile(CELL + rb"[^>]*><f\b[^>]*>([^<]+)</f>(?:<v ?/>|<v></v>)?</c>")


@dataclass
class Details:
    formats: dict[int, list[tuple[int, Writer]]] = field(default_factory=lambda: defaultdict(list))
    """By row: each column whose number is not written plainly."""
    formulas: dict[int, list[tuple[int, str]]] = field(default_factory=lambda: defaultdict(list))
    remarks: list[str] = field(default_factory=list)


def details_reader(data: bytes, kind: str) -> Callable[[str], Details]:
    """Gives the details of a sheet, by its name."""
    if kind == "xlsx":
        return _Package(data).details
    if kind == "xls":
        import xlrd

        # It is stricter than the reader of the values, which are worth having alone.
        with contextlib.suppress(Exception):
            book = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True)
            return {sheet.name: _old_details(book, sheet) for sheet in book.sheets()}.__getitem__
    return lambda name: Details()


@functools.lru_cache(1024)
def writer_of(code: str) -> Writer | None:
    """Writes a number with its format's unit, separators and zeros, but never rounds it."""
    literals: list[str] = []

    def set_aside(literal: re.Match[str]) -> str:
        literals.append("".join(filter(None, literal.groups())))
        return "\0"

    section = LITERAL.sub(set_aside, code).partition(";")[0]
    if "[<" in code or "[>" in code or not (parts := NUMBER.fullmatch(section)):
        return None
    words = iter(literals)
    before, after = (re.sub("\0", lambda _: next(words), parts[n]) for n in (1, 4))
    # Such a format shows 12345 as 1.2万, so its unit does not fit the whole number.
    if "!" in section or "." in after:
        return None
    scale, comma = 100 if "%" in section else 1, "," * ("," in parts[2])
    width, decimals = parts[2].count("0"), (parts[3] or "").count("0")

    def write(value: float) -> str:
        digits = f"{abs(value) * scale:{comma}.15g}"
        if "e" not in digits:
            whole, _, fraction = digits.partition(".")
            digits = f"{whole.zfill(width)}.{fraction.ljust(decimals, '0')}".rstrip(".")
        return f"{'-' * (value < 0)}{before.lstrip()}{digits}{after.rstrip()}"

    return write if code != "0" else None


def _old_details(book: Any, sheet: Any) -> Details:
    from xlrd import cellname

    details = Details()
    formats = (book.format_map.get(style.format_key) for style in book.xf_list)
    writers = [writer_of(each.format_str or "") if each else None for each in formats]
    for row in range(sheet.nrows):
        for column in range(sheet.row_len(row)):
            if write := writers[sheet.cell_xf_index(row, column)]:
                details.formats[row].append((column, write))
    for (row, column), note in sheet.cell_note_map.items():
        details.remarks.append(f"(Comment on {cellname(row, column)}: {cell_of(note.text)})")
    return details


class _Package:
    def __init__(self, data: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(data))
        targets = self._related("xl/workbook.xml")
        self._parts = {
            sheet.get("name"): targets.get(value, "")
            for sheet in self._find("xl/workbook.xml", ".//{*}sheet")
            for key, value in sheet.items()
            if key.endswith("}id")
        }
        custom = self._find("xl/styles.xml", "{*}numFmts/{*}numFmt")
        codes = {str(key): code for key, code in BUILT_IN.items()}
        codes |= {each.get("numFmtId"): each.get("formatCode", "") for each in custom}
        self._writers = {
            b"%d" % index: write
            for index, style in enumerate(self._find("xl/styles.xml", "{*}cellXfs/{*}xf"))
            if (write := writer_of(codes.get(style.get("numFmtId"), "")))
        }

    def details(self, name: str) -> Details:
        details = Details()
        if (part := self._parts.get(name, "")) not in self._archive.namelist():
            return details
        # Patterns, because a tree of a large sheet takes ten times the time and the memory.
        xml = self._archive.read(part)
        if self._writers:
            for cell in re.finditer(CELL + rb'[^>]*? s="(%b)"' % b"|".join(self._writers), xml):
                details.formats[int(cell[2]) - 1].append((_column(cell[1]), self._writers[cell[3]]))
        if re.search(rb"</f>(?:<v ?/>|<v></v>)?</c>", xml):
            for letters, row, formula in BARE_FORMULA.findall(xml):
                text = f"={html.unescape(formula.decode(errors='replace'))} (not worked out)"
                details.formulas[int(row) - 1].append((_column(letters), text))
        details.remarks = list(self._remarks(part))
        return details

    def _remarks(self, sheet: str) -> Iterator[str]:
        for part in self._related(sheet).values():
            if re.search(r"(comments?|drawing)\d*\.xml$", part):
                for note in self._find(part, ".//{*}comment"):
                    yield f"(Comment on {note.get('ref')}: {_words([note])})"
                for box in self._find(part, ".//{*}txBody"):
                    if words := _words(box.findall("{*}p")):
                        yield f"(Text box: {words})"

    def _related(self, part: str) -> dict[str, str]:
        folder, name = posixpath.split(part)
        links = self._find(f"{folder}/_rels/{name}.rels", "{*}Relationship")
        paths = {link.get("Id"): posixpath.join("/", folder, link.get("Target")) for link in links}
        return {key: posixpath.normpath(path).lstrip("/") for key, path in paths.items()}

    def _find(self, part: str, path: str) -> list[Any]:
        return [] if (root := part_of(self._archive, part)) is None else root.findall(path)


def _words(paragraphs: list[Any]) -> str:
    return cell_of("\n".join("".join(t.text or "" for t in p.iter("{*}t")) for p in paragraphs))


@functools.lru_cache(1024)
def _column(letters: bytes) -> int:
    return functools.reduce(lambda total, letter: total * 26 + letter - ord("@"), letters, 0) - 1
