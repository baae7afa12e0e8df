"""LaTeX as MathML."""

import re
from xml.etree import ElementTree

from math_core import LatexError, LatexToMathML

from stepwell.api.console.nodes import MAX_DEPTH, Element, Piece, TooIntricate, element

# The converter recurses into each group and command: 800 of them overflow a stack of 1 MB.
MAX_OPENINGS = 400

_converter = LatexToMathML(allow_unreliable_rendering=True, fancy_error=False)
_ENTITIES = {"&ApplyFunction;": "\u2061", "&InvisibleTimes;": "\u2062", "&nbsp;": "\xa0"}
# Models leave these bare. To LaTeX, the rest of the line after "50%" would be a comment.
_BARE_SIGN = re.compile(r"(?<!\\)(?:[%#]|\$(?=\d))")
_TEXT = re.compile(r"\\text\w{0,2}\{[^{}$]*\}")
_BARE_IN_TEXT = re.compile(r"(?<!\\)[_&]")
# A macro could expand far past that limit.
_DEFINITION = re.compile(r"\\(?:[gex]?def|let|\w*command|Declare\w+)(?![A-Za-z])")
_TAG = re.compile(r"\\tag\*?\{([^{}]*)\}")


def formula(latex: str, written: str, is_display: bool) -> Element:
    """One that cannot be typeset is shown as it was `written`, with its delimiters."""
    as_written = element("code", written)
    if sum(map(latex.count, "{\\^_")) > MAX_OPENINGS or _DEFINITION.search(latex):
        return as_written
    latex = _TAG.sub(r"\\qquad\\text{(\1)}", _BARE_SIGN.sub(r"\\\g<0>", latex))
    latex = _TEXT.sub(lambda text: _BARE_IN_TEXT.sub(r"{\\\g<0>}", text[0]), latex)
    try:
        mathml = _converter.convert_with_local_state(latex, displaystyle=is_display)
        for entity, character in _ENTITIES.items():
            mathml = mathml.replace(entity, character)
        return _element_of(ElementTree.fromstring(mathml), 0)
    except (LatexError, ElementTree.ParseError, TooIntricate, UnicodeError):
        return as_written


def _element_of(node: ElementTree.Element, depth: int) -> Element:
    if depth > MAX_DEPTH:
        raise TooIntricate
    children: list[Piece | None] = [node.text]
    for child in node:
        children += [_element_of(child, depth + 1), child.tail]
    return {"tag": node.tag, "attributes": node.attrib, "children": [c for c in children if c]}
