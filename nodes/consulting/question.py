"""An intent and keywords from the question's own words, for a reply that states none.

They only describe the turn. Nothing is decided by them.
"""

import re
import textwrap
from collections.abc import Iterator, Sequence

from langchain_core.messages import ToolCall

from stepwell.turns import own_words, values_in
from stepwell.words import STOP_WORDS

INTENT_CHARS = 160
READ_CHARS = 2000
MOST_KEYWORDS = 8
LONGEST_KEYWORD = 80

_HAN = "\u3400-\u9fff"
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
_ASKING = {"please", "tell", "give", "show", "find", "get", "let", "want", "need", "much", "many"}
# Chinese has no spaces, so its words are what lies between those that carry only grammar.
_HAN_GRAMMAR = re.compile(
    "请问|麻烦你?|帮[我忙]|告诉我|给我|我想知道|我[想要们]|你们|能不能|可不可以|可以|是不是|有没有"
    "|[查看算找搜说]?一下|为什么|什么样?|怎么[样办]?|如何|多少|哪[里儿些个一]?|[这那一几][个些种条份篇]|这"
    "|然后|并且|以及|还是|或者|关于|分别|^[请把在从]|(?<![目的])的(?![确士])|了(?![解])"
    "|(?<![共温暖饱总])和(?![平谐])|(?<![参给])与|(?<![所没拥持含])有(?![效限机关])|(?<=..)在(?=..)"
    "|(?<=[今明昨后]天)|(?<=现在)|需要|应该|(?<=..)(?<![机社开体学协大员运博])会(?![议员计])"
    "|[吗呢吧啊呀是我谁它]|你(?!好)"
)
_WORD = re.compile(
    rf"https?://[!-~]*[\w/](?<![{_HAN}])|(?P<han>[{_HAN}]+)"
    rf"|[^\W{_HAN}]+(?:(?:[-./'’:]|(?<=\d),(?=\d))[^\W{_HAN}]+)*(?:\+\+|[#%])?"
)
# A name is a whole word, except in Chinese.
_NAME_START = re.compile(rf"(?<![^\W{_HAN}])")
_NAME_END = re.compile(rf"(?!\.?[^\W{_HAN}])")


def intent_of(message: str) -> str:
    """A short message whole. Of a long one, its questions, or else its start."""
    text = _read(message)
    if len(text) > INTENT_CHARS:
        asked = [each for each in _SENTENCE_END.split(text) if each.endswith(("?", "？"))]
        text = " ".join(asked) or text
    line = " ".join(text.split()).rstrip(".?!。？！") or text
    start, *rest = textwrap.wrap(line, INTENT_CHARS) or [""]
    return f"{start}…" if rest else start


def keywords_of(message: str, calls: Sequence[ToolCall]) -> list[str]:
    """Names that the model passed on stay whole, and are the last to be left out."""
    text = _read(message)
    values = (value for call in calls for value in values_in(call["args"]))
    names = {v for v in values if isinstance(v, str) and _is_name(v) and v in text and v != text}
    found: dict[str, str] = {}
    for piece in _split_at(names, text):
        for word in [piece] if piece in names else _words(piece):
            found.setdefault(word.casefold(), word[:LONGEST_KEYWORD])
    intent = intent_of(message)
    best = sorted(found.values(), key=lambda word: (word not in names, word not in intent))
    return [word for word in found.values() if word in best[:MOST_KEYWORDS]]


def _split_at(names: set[str], text: str) -> Iterator[str]:
    """The names, and what stands between them. A pattern for them would be slow to compile."""
    places = [(at, name) for name in names for at in _places(name, text)]
    end = 0
    for at, name in sorted(places, key=lambda place: (place[0], -len(place[1]))):
        if at >= end and _NAME_START.match(text, at) and _NAME_END.match(text, at + len(name)):
            yield from (text[end:at], name)
            end = at + len(name)
    yield text[end:]


def _places(name: str, text: str) -> Iterator[int]:
    at = -1
    while (at := text.find(name, at + 1)) >= 0:
        yield at


def _read(message: str) -> str:
    """A request stands before or after what it quotes."""
    text, half = own_words(message).strip(), READ_CHARS // 2
    return text if len(text) <= READ_CHARS else f"{text[:half]}\n{text[-half:]}"


def _is_name(value: str) -> bool:
    is_short = len(value.split()) <= 3 and len(re.findall(f"[{_HAN}]", value)) <= 6
    return is_short and any(map(str.isalpha, value)) and len(value) > 1


def _words(text: str) -> Iterator[str]:
    for match in _WORD.finditer(text):
        if match["han"]:
            yield from (word for word in _HAN_GRAMMAR.split(match[0]) if len(word) > 1)
            continue
        word = re.sub(r"['’](s|m|d|re|ve|ll)$", "", match[0])
        plain = word.lower().replace("’", "'")
        is_acronym = len(word) > 1 and word.isupper() and not text.isupper()
        if is_acronym or (plain not in STOP_WORDS and plain not in _ASKING):
            yield word
