"""The text of a file that the model writes: what in it states facts, and its list of sources."""

import html
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from stepwell.grounding.citations import Citations
from stepwell.grounding.marks import Mark, replaced
from stepwell.grounding.numbering import label_of
from stepwell.state import Source
from stepwell.turns import is_chinese

_PROSE = ("", ".md", ".markdown", ".txt", ".rst", ".adoc", ".org")
_PAGES = (".html", ".htm")
_TABLES = (".csv", ".tsv")
_MARKUP = re.compile(r"<(script|style|pre|code)\b.*?(?:</\1>|\Z)|<[^<>]*>", re.S | re.I)
_HEADING = ("Sources", "来源")


def statements_in(path: str, text: str) -> str:
    """What a reader would take for fact. The numbers in a program or in settings are none."""
    kind = PurePosixPath(path).suffix.lower()
    if kind in _PAGES:
        return html.unescape(_MARKUP.sub(" ", text))
    if kind in _TABLES:  # Outside quotes, a comma parts two cells.
        return re.sub(r'"[^"]*"|,', lambda found: "; " if found[0] == "," else found[0], text)
    return text if kind in _PROSE else ""


def with_sources(path: str, text: str, citations: Citations) -> str:
    """A whole document, with a list at its end of the sources that it cites by number alone."""
    kind = PurePosixPath(path).suffix.lower()
    marks = [] if kind in _TABLES else citations.marks_of(statements_in(path, text))
    sources = _sources(marks, citations)
    if not (labels := [label for label in map(label_of, sources) if label not in text]):
        return text
    heading = _HEADING[is_chinese(text)]
    if kind in _PAGES:
        listed = "".join(f"<p>{html.escape(label)}</p>\n" for label in labels)
        body, *end = re.split("(?i)(?=</body>)", text, maxsplit=1)
        return "".join([body, f"<h2>{heading}</h2>\n{listed}", *end])
    heading = f"## {heading}" if kind in (".md", ".markdown") else f"{heading}:"
    return "\n".join([text.rstrip(), "", heading, "", *(f"- {label}" for label in labels), ""])


def with_links(path: str, passage: str, old: str, citations: Citations) -> str:
    """A passage that replaces `old`. The file's end is out of reach, so links follow new marks."""
    if PurePosixPath(path).suffix.lower() not in _PROSE:
        return passage

    def linked(mark: Mark) -> str:
        places = [
            s["title"] if s["url"][0] == "/" else s["url"] for s in _sources([mark], citations)
        ]
        missing = [place for place in places if place not in passage]
        return f"{mark.text} ({', '.join(missing)})" if missing else mark.text

    return replaced(passage, (m for m in citations.marks_of(passage) if m.text not in old), linked)


def _sources(marks: Sequence[Mark], citations: Citations) -> list[Source]:
    """A title is a stranger's text, and must not become an image, a link or a tag in the file."""
    known = citations.numbering.by_number
    cited = (known[n] for n in sorted({n for mark in marks for n in mark.numbers}) if n in known)
    plain = str.maketrans("[]<>`", "()‹›'")
    return [
        s if s["title"] == s["url"] else s | {"title": s["title"].translate(plain)} for s in cited
    ]
