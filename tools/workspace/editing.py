"""Changing one passage of a text file, and showing a change to whoever must approve it."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from stepwell.errors import ToolError
from stepwell.text import Decoded
from stepwell.tools.workspace.encodings import LINE_END, encode_like

CONTEXT_LINES = 3
MOST_DIFF_LINES = 200
MOST_LINE_CHARS = 400
# Matching lines takes time that grows with the square of their number.
MOST_MATCHED_LINES = 2_000
MOST_NAMED_MATCHES = 5
SHOWN_FILE_CHARS = 800


def with_edit(data: bytes, found: Decoded, old: str, new: str) -> bytes:
    """The file's bytes with the one passage replaced. `found` is their text."""
    text = found.text
    start, end = _only_match(text, old)
    if old == new:
        raise ToolError("The old and the new text are the same, so there is nothing to change.")
    # The new lines end as the ones that they replace, or else as the file's do.
    ends_of = text[start:end] if LINE_END.search(text, start, end) else text
    middle = encode_like(replace(found, text=ends_of, mark=b""), new)
    first = len(found.mark) + len(text[:start].encode(found.encoding, "replace"))
    last = first + len(text[start:end].encode(found.encoding, "replace"))
    if data[first:last].decode(found.encoding, "replace") != text[start:end]:
        raise ToolError(f"A file in {found.encoding} cannot be changed in part: write it whole.")
    return data[:first] + middle + data[last:]


def _only_match(text: str, old: str) -> tuple[int, int]:
    # The model reads every line end as \n. Looking ahead also finds matches that overlap.
    passage = r"(?>\r\n|\r|(?<!\r)\n)".join(map(re.escape, LINE_END.split(old)[::2]))
    matches = list(islice(re.finditer(f"(?=({passage}))", text), MOST_NAMED_MATCHES))
    if not matches:
        is_short = len(text) <= SHOWN_FILE_CHARS
        source = f"from this: {text!r}" if is_short else "from what read_file gives."
        raise ToolError(
            "The file is unchanged: it does not hold the old text. Copy the passage exactly, with"
            f" its spaces, {source}"
        )
    if len(matches) > 1:
        lines = dict.fromkeys(str(len(LINE_END.findall(text, 0, m.start())) + 1) for m in matches)
        raise ToolError(
            "The file is unchanged: the old text is in it several times"
            f" (lines {', '.join(lines)}). Give more of the text around it."
        )
    return matches[0].span(1)


def diff_of(before: str, after: str) -> str:
    """The changed lines in the unified format, cut short where there are many."""
    old, new = _lines(before), _lines(after)
    if old == new and (ends := after.endswith(("\n", "\r"))) != before.endswith(("\n", "\r")):
        return f"\\ The line break at the end of the file is {'added' if ends else 'removed'}."
    same = _alike(old, new)
    skipped = max(same - CONTEXT_LINES, 0)
    tail = max(_alike(old[same:][::-1], new[same:][::-1]) - CONTEXT_LINES, 0)
    old, new = old[skipped : len(old) - tail], new[skipped : len(new) - tail]
    lines = _hunks(old[:MOST_MATCHED_LINES], new[:MOST_MATCHED_LINES], skipped)
    if len(lines) > MOST_DIFF_LINES or max(len(old), len(new)) > MOST_MATCHED_LINES:
        lines[MOST_DIFF_LINES:] = [f"… and more: {len(old):,} lines become {len(new):,}."]
    return "\n".join(lines)


def _lines(text: str) -> list[str]:
    """A final line break ends the last line, and starts no other."""
    lines = LINE_END.split(text)[::2]
    return lines if lines[-1] else lines[:-1]


def _alike(old: Sequence[str], new: Sequence[str]) -> int:
    """How far the two run alike."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))


def _hunks(old: list[str], new: list[str], skipped: int) -> list[str]:
    lines = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT_LINES):
        (_, a, _, b, _), (_, _, a_end, _, b_end) = group[0], group[-1]
        lines.append(f"@@ -{skipped + a + 1},{a_end - a} +{skipped + b + 1},{b_end - b} @@")
        for kind, a, a_end, b, b_end in group:
            if kind == "equal":
                lines += [f" {_clipped(line, '')}" for line in old[a:a_end]]
            else:
                gone, added = old[a:a_end], new[b:b_end]
                lines += [f"-{_clipped(line, ''.join(added[:1]))}" for line in gone]
                lines += [f"+{_clipped(line, ''.join(gone[:1]))}" for line in added]
    return lines


def _clipped(line: str, other: str) -> str:
    """A long line from just before the place where it differs from the other."""
    if len(line) <= MOST_LINE_CHARS:
        return line
    start = max(_alike(line, other) - MOST_LINE_CHARS // 4, 0)
    end = start + MOST_LINE_CHARS
    return f"{'…' * (start > 0)}{line[start:end]}{'…' * (end < len(line))}"
