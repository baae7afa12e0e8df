"""Markdown as a tree of plain elements. Nothing of the text is left out."""

import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.token import Token

from stepwell.api.console import block_rules, inline_rules
from stepwell.api.console.formulas import formula
from stepwell.api.console.marks import add_marks
from stepwell.api.console.nodes import MAX_DEPTH, Element, Piece, TooIntricate, element

_MAX_NESTING = 24
_TASK_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("js-default", {"maxNesting": _MAX_NESTING})
        # Each of these drops text: a line of "=", `[1]: address`, indentation, or `&amp;`.
        self.disable(["lheading", "reference", "code", "newline", "entity"])
        blocks, inline = self.block.ruler, self.inline.ruler
        blocks.at("table", block_rules.table, {"alt": ["paragraph"]})
        blocks.before("table", "indented_code", block_rules.indented_code)
        blocks.before("table", "formula", block_rules.formula, {"alt": ["paragraph"]})
        blocks.before("list", "indented_list", block_rules.indented_list)
        inline.at("emphasis", inline_rules.emphasis)
        for rule in (inline_rules.formula, inline_rules.backslash):
            inline.before("escape", rule.__name__, rule)
        for rule in (inline_rules.bare_link, inline_rules.harmless_html):
            inline.push(rule.__name__, rule)
        stops = (self.inline.terminator_re.pattern, inline_rules.LINK_START.pattern)
        self.inline.terminator_re = re.compile("|".join(stops), re.I)

    def normalizeLink(self, url: str) -> str:
        """As written, since it may name a file. The page decides what becomes a link."""
        return url


_parser = _Parser()


def blocks_of(text: str, unsupported: Sequence[str]) -> list[Piece]:
    """The text's blocks, with its citations and `unsupported` figures and links marked."""
    root = element("div")
    try:
        tokens = _parser.parse(text)
        # At its limit the library skips the rest of the text.
        if any(token.level >= _MAX_NESTING - 1 for token in tokens):
            raise TooIntricate
        _draw_task_boxes(tokens)
        _grow([root], tokens)
    except TooIntricate:
        root = element("div", element("p", text))
    add_marks(root, set(unsupported))
    return root["children"]


def _draw_task_boxes(tokens: Sequence[Token]) -> None:
    """A list item that begins with `[ ]` or `[x]` is a task."""
    for item, paragraph, line in zip(tokens, tokens[1:], tokens[2:], strict=False):
        starts_item = (item.type, paragraph.type) == ("list_item_open", "paragraph_open")
        if starts_item and line.children and (mark := line.content[:4]) in _TASK_BOXES:
            text = line.children[0]
            text.content = text.content.replace(mark, _TASK_BOXES[mark], 1)
            item.attrs["task"] = "true"


def _grow(path: list[Element], tokens: Sequence[Token]) -> None:
    """`path` holds the elements that are open, outermost first."""
    for token in tokens:
        if token.type == "inline":
            _grow(path, token.children or ())
        elif token.nesting > 0:
            opened = element(token.tag, **dict(_attributes(token)))
            path[-1]["children"].append(opened)
            path.append(opened)
            if len(path) > MAX_DEPTH:
                raise TooIntricate
        elif token.nesting < 0:
            path.pop()
        elif leaf := _leaf(token):
            path[-1]["children"].append(leaf)


def _attributes(token: Token) -> Iterator[tuple[str, str]]:
    for name in ("href", "title", "task"):
        if name in token.attrs:
            yield name, str(token.attrs[name])
    if "style" in token.attrs:
        yield "align", str(token.attrs["style"]).removeprefix("text-align:")
    if token.tag == "li" and token.info:
        yield "value", token.info


def _leaf(token: Token) -> Piece:
    match token.type:
        case "formula":
            return formula(token.content, token.markup, token.meta["is_display"])
        case "fence":
            return element("pre", token.content.removesuffix("\n"), language=token.info.strip())
        case "image":
            return element(
                "img", token.content, href=str(token.attrs["src"]), **dict(_attributes(token))
            )
        case "code_inline" | "script":
            return element(token.tag, token.content)
        case "hr":
            return element("hr")
    return token.content
