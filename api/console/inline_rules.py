"""Where a line of a model's Markdown means something other than CommonMark says."""

import html
import re

from markdown_it.rules_inline import StateInline
from markdown_it.rules_inline.state_inline import Delimiter

from stepwell.grounding.links import links_in

LINK_START = re.compile(r"https?://|(?<![a-z0-9./@])www\.", re.I)
_LINK_WORD = re.compile(r"\S{1,2048}")
_FORMULA = re.compile(
    r"\\\((?P<round>(?:[^\\]|\\[^()]){1,4000}+)\\\)"
    r"|\\\[(?P<square>(?:[^\\]|\\[^\[\]]){1,4000}+)\\\]"
    r"|\$\$(?P<double>(?:[^\\$`]|\\.){1,4000}+)\$\$"
    r"|(?<![0-9A-Za-z$])\$(?P<single>(?:[^\\$`\n]|\\.){1,4000}+)\$(?![0-9A-Za-z{])",
    re.S,
)
_LATEX_SIGN = re.compile(r"[\\^_=<>]")
_WORDS = re.compile(r"[A-Za-z]{3}|[^\x00-\u2e7f]")
_SPACING = re.compile(r"<br ?/?>|&(?:nb|en|em|thin)sp;", re.I)
_SCRIPT = re.compile(r"<(su[bp])>([^<>\n]{1,80})</\1>")
_SIGNS = re.compile(r"\\[\\*_]*")
_WORD_END = re.compile(r"[\s，。；：、（）]")
_PATH = re.compile(r"\b[A-Za-z]:\\|\\[^\W_]")
_RUN = re.compile(r"\*+|_+")
_PYTHON_NAME = re.compile(r"__[A-Za-z]\w{0,80}?__", re.A)


def formula(state: StateInline, silent: bool) -> bool:
    match = _FORMULA.match(state.src, state.pos, state.posMax)
    if not match or not match.lastgroup or not _is_formula(match.lastgroup, match[match.lastgroup]):
        return False
    if not silent:
        token = state.push("formula", "math", 0)
        token.content, token.markup = match[match.lastgroup], match[0]
        token.meta["is_display"] = match.lastgroup in ("square", "double")
    state.pos = match.end()
    return True


def _is_formula(delimiter: str, inside: str) -> bool:
    """Dollars also stand in prices, and `\\[1\\]` is a way to write brackets."""
    if delimiter == "square":
        return not re.fullmatch(r"[^\W_](?:[^\W_]|[ ,])*", inside)
    if delimiter != "single":
        return bool(inside.strip())
    if inside[0].isspace() != inside[-1].isspace() or inside[-1] in "/:(":
        return False
    if inside[0].isspace() or inside[0].isdigit() or not inside[0].isascii():
        return bool(inside.strip() and (_LATEX_SIGN.search(inside) or not _WORDS.search(inside)))
    return True


def bare_link(state: StateInline, silent: bool) -> bool:
    if silent or state.linkLevel or not LINK_START.match(state.src, state.pos):
        return False
    word = _LINK_WORD.match(state.src, state.pos, state.posMax)
    link = next(iter(links_in(word[0])), "") if word else ""
    if not link or not state.src.startswith(link, state.pos):
        return False
    address = f"https://{link}" if link.lower().startswith("www") else link
    state.push("link_open", "a", 1).attrs = {"href": address}
    state.push("text", "", 0).content = link
    state.push("link_close", "a", -1)
    state.pos += len(link)
    return True


def harmless_html(state: StateInline, silent: bool) -> bool:
    """The few tags that Markdown has no sign for. All other HTML stays text."""
    if match := _SPACING.match(state.src, state.pos, state.posMax):
        if not silent:
            state.append_pending("\n" if match[0][0] == "<" else html.unescape(match[0].lower()))
    elif match := _SCRIPT.match(state.src, state.pos, state.posMax):
        if not silent:
            state.push("script", match[1], 0).content = match[2]
    else:
        return False
    state.pos = match.end()
    return True


def backslash(state: StateInline, silent: bool) -> bool:
    """It stays, unless it keeps a sign from being read as Markdown."""
    signs = _SIGNS.match(state.src, state.pos, state.posMax)
    if not signs or _is_escape(state.src, state.pos):
        return False
    if not silent:
        state.append_pending(signs[0])
    state.pos = signs.end()
    return True


def _is_escape(text: str, at: int) -> bool:
    before, sign = text[max(at - 200, 0) : at], text[at + 1 : at + 2]
    word = _WORD_END.split(before)[-1] + _WORD_END.split(text[at : at + 200], maxsplit=1)[0]
    if not sign or _PATH.search(word):
        return False
    line = before.rpartition("\n")[2].strip()
    if sign in "-+":
        return not line
    return line.isdigit() if sign in ".)" else sign in "*_`~#$|<>[]"


def emphasis(state: StateInline, silent: bool) -> bool:
    """Finds the signs as the library's rule does, which then pairs them."""
    run = _RUN.match(state.src, state.pos, state.posMax)
    if silent or not run:
        return False
    if name := _PYTHON_NAME.match(state.src, state.pos, state.posMax):
        state.append_pending(name[0])
        state.pos = name.end()
        return True
    signs = run[0]
    can_open, can_close = _sides(state, signs)
    if can_open or can_close:
        for sign in signs:
            state.push("text", "", 0).content = sign
            place = len(state.tokens) - 1
            state.delimiters.append(
                Delimiter(ord(sign), len(signs), place, -1, can_open, can_close)
            )
    else:
        state.append_pending(signs)
    state.pos = run.end()
    return True


def _sides(state: StateInline, signs: str) -> tuple[bool, bool]:
    """Whether the signs can open emphasis, and whether they can close it."""
    end = state.pos + len(signs)
    before, after = state.src[state.pos - 1 : state.pos] or " ", state.src[end : end + 1] or " "
    is_operator = (before.isalnum() or before in ")]%）") and (after.isalnum() or after in "([（")
    is_blank = len(signs) > (3 if signs[0] == "*" else 2)
    is_wildcard = before == "/" and (signs == "*" or after == "/")
    if is_blank or is_wildcard or (is_operator and signs == "*"):
        return False, False
    usual = state.scanDelims(state.pos, signs[0] == "*")
    if signs[0] == "_" or signs == "*":
        # Not `*.png`, `{n}_{k}`, or the star of a pointer whose partner is many lines away.
        is_code = after in ".{" or before in ")]}"
        is_closed = signs in state.src[end : end + 1_000].partition("\n")[0]
        return usual.can_open and is_closed and not is_code, usual.can_close
    if is_operator and (before + after).isascii():
        return False, True
    # Chinese has no space to put beside the punctuation in `**注意：**这`.
    can_open = usual.can_open or (not after.isspace() and not (before + after).isascii())
    return can_open, not before.isspace()
