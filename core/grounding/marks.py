"""Citation marks such as [3] in running text, told apart from code, indexes and lists."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

LONGEST_RANGE = 50

_ITEM = r"[1-9]\d{0,2}(?: ?[-–~] ?[1-9]\d{0,2})?"
_MARK = re.compile(
    rf"[\[【［]\^?(?P<items>{_ITEM}(?: ?[,;，、] ?{_ITEM}){{0,30}})(?:†[^\]】\n]{{0,40}})?[\]】］]"
)
_CODE = re.compile(
    r"^[ \t]*(?P<fence>`{3,}+|~{3,}+)(?![^\n]*`).*?(?:^[ \t]*(?P=fence)|\Z)"
    r"|(?<!`)(?P<ticks>`++)[^`\n]++(?P=ticks)",
    re.M | re.S,
)
_LINK_LABEL = re.compile(r"\]?\((?:https?://|/|#)")
_NAME = re.compile(r"(?a)(?P<amount>\d ?)?(?P<name>[A-Za-z_][\w.]*(?<!\.))(?P<index>\[\w*\])*\Z")
_CODE_NAME = re.compile(
    r"[A-Za-z]|[a-z]+[A-Z]\w*|.*_.*|[a-z]\w+\.[a-z]\w+|arr|array|list|lst|args|argv|nums|vec"
)
_CLAUSE_END = re.compile(r"(?:\[[\d, -]+\])*[*_]*(?:[.,;:!?)](?!\w)| *(?:\||$)|[^ -~])", re.M)
_AS_VALUE = re.compile(r'(?:= ?|": ?|\w\()\Z')


@dataclass(frozen=True)
class Mark:
    start: int
    end: int
    text: str
    numbers: tuple[int, ...]
    """Empty where it only labels a link, since the link says what is cited."""


def marks_in(text: str) -> Iterator[Mark]:
    prose = _CODE.sub(lambda code: "`" * len(code[0]), text)
    for match in _MARK.finditer(prose):
        start, end = match.span()
        before = prose[max(start - 60, 0) : start]
        if _LINK_LABEL.match(prose, end):
            yield Mark(start, end, match[0], ())
        elif match[0][0] == "[" and _is_code(before, prose[end : end + 60]):
            continue
        elif numbers := _numbers(match["items"]):
            yield Mark(start, end, match[0], numbers)


def replaced(text: str, marks: Iterable[Mark], by: Callable[[Mark], str]) -> str:
    pieces, end = [], 0
    for mark in marks:
        pieces += [text[end : mark.start], by(mark)]
        end = mark.end
    return "".join([*pieces, text[end:]])


def without_marks(text: str) -> str:
    """All else keeps its place."""
    return replaced(text, marks_in(text), lambda mark: " " * len(mark.text))


def _is_code(before: str, after: str) -> bool:
    """People also cite with no space, but then after a name, a unit or at the end of a clause."""
    if _AS_VALUE.search(before):
        return True
    word = _NAME.search(before)
    if not word or word["amount"]:
        return False
    if _CODE_NAME.fullmatch(word["name"]) or word["index"] == "[0]":
        return True
    return word["name"].islower() and not _CLAUSE_END.match(after)


def _numbers(items: str) -> tuple[int, ...]:
    numbers: list[int] = []
    for item in re.split("[,;，、]", items):
        ends = [int(end) for end in re.findall(r"\d+", item)]
        if not 0 <= ends[-1] - ends[0] < LONGEST_RANGE:
            return ()
        numbers += range(ends[0], ends[-1] + 1)
    return tuple(numbers)
