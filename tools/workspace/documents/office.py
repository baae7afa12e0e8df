"""Word documents and presentations, written out from office-oxide's tree.

Its own Markdown drops the marks of footnotes, superscripts and merged cells, and empty slides.
"""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

from stepwell.tools.workspace.documents.document import (
    ABOVE,
    LEFT,
    MERGED_NOTE,
    Document,
    Draft,
    Unreadable,
    cell_of,
    continued,
    encrypted,
)
from stepwell.tools.workspace.documents.word import with_text_written_out

Node = dict[str, Any]

FIGURES = "0123456789+-−–"
RAISED = str.maketrans(FIGURES, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻")
LOWERED = str.maketrans(FIGURES, "₀₁₂₃₄₅₆₇₈₉₊₋₋₋")
NOTE_MARKS = {"footnote": "[^{}]", "endnote": "[^e{}]", "comment": "[^c{}]"}
PICTURE = "[picture]"


def read_office(data: bytes, kind: str) -> Document:
    sections = _sections(with_text_written_out(data) if kind == "docx" else data, kind)
    draft = Draft()
    if kind.startswith("doc"):
        _write_pages(sections, draft)
    else:
        _write_slides(sections, draft, are_sheets=kind.startswith("xls"))
    text = draft.text
    if PICTURE in text and not text.replace(PICTURE, "").strip():
        raise Unreadable("has no text to read: it holds only pictures, perhaps scanned pages.")
    is_merged = f"| {LEFT} " in text or f"| {ABOVE} " in text
    return Document(text, kind, draft.places, MERGED_NOTE if is_merged else "")


def raised(text: str) -> str:
    return f"^({text})" if text.strip(FIGURES) else text.translate(RAISED)


def _sections(data: bytes, kind: Any) -> list[Node]:
    import office_oxide

    try:
        tree = office_oxide.Document.from_bytes(data, kind).to_ir_json()
        return list(json.loads(tree)["sections"])
    except office_oxide.OfficeOxideError as error:
        if "password" in str(error):
            raise encrypted() from None
        if kind in ("doc", "ppt"):
            raise Unreadable(
                f"is damaged, or in too old a form of .{kind}: ask for it as {kind.upper()}X."
            ) from None
        raise


def _write_slides(slides: list[Node], draft: Draft, *, are_sheets: bool) -> None:
    for number, slide in enumerate(slides, 1):
        draft.mark(f"sheet {slide.get('title', number)}" if are_sheets else f"slide {number}")
        lines = ["(It is hidden.)"] if slide.get("hidden") else []
        lines += _lines(slide["elements"])
        if notes := "\n".join(_lines(slide.get("speaker_notes", ()))):
            lines.append(f"Notes: {notes}")
        for line in lines:
            draft.add(line)


def _write_pages(sections: list[Node], draft: Draft) -> None:
    """Where pages break depends on the program that shows them, so headings are the places."""
    margins = dict.fromkeys(
        f"({key[-6:].title()}: {text})"
        for section in sections
        for key, part in section.items()
        if key.endswith(("header", "footer")) and (text := " ".join(_lines(part["content"])))
    )
    for line in margins:
        draft.add(line)
    for node in itertools.chain.from_iterable(section["elements"] for section in sections):
        lines = list(_lines([node]))
        if lines and node["type"] == "heading":
            draft.begin(f"section {' '.join(lines[0].lstrip('#').split())[:60]}")
        elif lines and node["type"] in NOTE_MARKS:
            draft.begin(f"note {_note_mark(node)}")
        for line in lines:
            draft.add(line)


def _lines(nodes: Iterable[Node]) -> Iterator[str]:
    for node in nodes:
        match node["type"]:
            case "paragraph" | "heading":
                if text := _inline(node["content"]).strip():
                    yield f"{'#' * node['level']} {text}" if "level" in node else text
            case "table":
                yield from _lines([{"type": "text", "text": node.get("caption")}])
                yield from _table(node["rows"])
            case "list":
                yield from _items(node)
            case "footnote" | "endnote":
                author = f"Comment by {node['author']}: " if node.get("author") else ""
                yield f"{_note_mark(node)}: {author}{' '.join(_lines(node['content']))}"
            case "image":
                words = " ".join(node.get("alt_text", "").split())
                yield f"[picture: {words}]" if words else PICTURE
            case _:
                if isinstance(content := node.get("content") or node.get("text") or [], str):
                    yield content
                else:
                    yield from _lines(content)


def _note_mark(note: Node) -> str:
    kind = "comment" if note.get("marker") == "comment" or note.get("author") else note["type"]
    return NOTE_MARKS[kind].format(note["id"])


def _inline(spans: list[Node]) -> str:
    styled = itertools.groupby(spans, lambda s: (s.get("vertical_align"), s.get("strikethrough")))
    text = "".join(_styled("".join(map(_span, group)), *style) for style, group in styled)
    # After the paragraph, so that its sentences stay whole.
    links = dict.fromkeys(span.get("hyperlink", "") for span in spans)
    return text + "".join(f" <{url}>" for url in links if "://" in url and url not in text)


def _span(span: Node) -> str:
    kind = span["type"]
    if kind.endswith("_ref"):
        mark = NOTE_MARKS.get(kind.removesuffix("_ref"), "")
        return mark.format(span.get("note_id", span.get("comment_id")))
    return "\n" if kind == "line_break" else str(span.get("text", ""))


def _styled(text: str, alignment: str | None, is_struck: bool | None) -> str:
    if not (bare := text.strip()):
        return text
    shown = bare
    if alignment == "superscript":
        shown = raised(bare)
    elif alignment == "subscript":
        shown = f"_({bare})" if bare.strip(FIGURES) else bare.translate(LOWERED)
    return text.replace(bare, f"~~{shown}~~" if is_struck else shown)


def _items(listing: Node, indent: str = "") -> Iterator[str]:
    for number, item in enumerate(listing["items"], listing.get("start_number", 1)):
        if text := "\n".join(_lines(item["content"])):
            yield f"{indent}{f'{number}.' if listing.get('ordered') else '-'} {text}"
        if nested := item.get("nested"):
            yield from _items(nested, indent + "  ")


def _table(rows: list[Node]) -> Iterator[str]:
    """The tree leaves out each cell that a merged one covers."""
    covered: dict[tuple[int, int], str] = {}
    for top, row in enumerate(rows):
        cells: list[str] = []
        inner: list[str] = []
        for cell in [*row["cells"], None]:
            while (top, len(cells)) in covered:
                cells.append(covered.pop((top, len(cells))))
            if cell:
                lines = list(_lines(cell["content"]))
                if any(node["type"] == "table" for node in cell["content"]):
                    inner += [f"  {line}" for line in lines]
                    lines = ["(a table, indented below)"]
                text = cell_of("\n".join(lines))
                beside = [LEFT if text else ""] * (cell.get("col_span", 1) - 1)
                for below in range(top + 1, min(top + cell.get("row_span", 1), len(rows))):
                    for column, mark in enumerate([continued(text), *beside], len(cells)):
                        covered[below, column] = mark
                cells += [text, *beside]
        if any(cells):
            yield f"| {' | '.join(cells)} |"
        yield from inner
