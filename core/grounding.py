"""Finding the figures and links in an answer that nothing in the conversation supports."""

import bisect
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from urllib.parse import unquote

from langchain_core.messages import BaseMessage

from stepwell.turns import is_refusal, text_of

EVIDENCE_MESSAGES = 400

_LINK = re.compile(r"https?://[^\s<>\"'`\\\[\]，。；：！？、（）「」“”]+", re.I)
_SCALES = {"万亿": 12, "千万": 7, "百万": 6, "亿": 8, "億": 8, "万": 4, "萬": 4, "千": 3}
_SCALES |= {"trillion": 12, "billion": 9, "million": 6, "thousand": 3}
_SCALES |= {"T": 12, "bn": 9, "B": 9, "M": 6, "K": 3, "k": 3}
_NUMBER = re.compile(
    r"(?P<sign>(?<![0-9A-Za-z%°)\-])[-−])?(?P<digits>\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?)"
    r"(?:[eE](?P<power>[-+]?\d{1,3})(?![0-9A-Za-z]))?"
    rf"(?: ?(?P<scale>{'|'.join(_SCALES)})(?![A-Za-z克米瓦卡帕]))?(?P<percent> ?%)?"
)
_NUMBERING = re.compile(
    r"^[\s>#*|-]*\(?\d{1,3}(?:\.(?!\d)|[)、])|\[\^?\d{1,3}\]|\(\d{1,2}\)|第\d{1,2}[个名步条位家]"
    r"|(?<=[:;。] )\d[.)](?= )|(?<=[:;。])\d[.)、](?!\d)|^\| ?\d{1,2} ?(?=\|)",
    re.M,
)
_ROUGHLY = re.compile(
    r"(about|around|roughly|nearly|almost|over|approx\S*|[~约近]|超过)\W*\Z", re.I
)
_COUNTED = re.compile(r" ?[个家种条项处篇天份]| [A-Za-z-]+(?: [A-Za-z-]+){0,2}s\b")
_MEASURED = re.compile(r" ?(degrees|dollars|years|hours|minutes|points|[a-z]*(met|gram))", re.I)
# A figure in these units may restate a result that was given in a neighbouring unit.
_CONVERSIONS = {
    r" ?(kg|kilograms?|t|tonnes?|km|kilomet(er|re)s?)\b|\s?(千克|公斤|吨|公里|千米)": Decimal(1000),
    r" ?(m|met(er|re)s?)\b|\s?米": Decimal(100),
}
_AFTERNOON = re.compile(r"(:\d\d)? ?(p\.?m\b|点)", re.I)
_WORDS = "one two three four five six seven eight nine ten 一 二 三 四 五 六 七 八 九 十".split()  # noqa: SIM905


@dataclass(frozen=True)
class _Figure:
    text: str
    ranges: list[tuple[Decimal, Decimal]]
    """Any value in one of these could have been written this way."""


def evidence_in(messages: Sequence[BaseMessage], instructions: Sequence[str]) -> Iterator[str]:
    """All that may back a figure, newest first.

    The model's own words count only once they were checked, and a refusal may be repeating them.
    """
    for message in reversed(messages[-EVIDENCE_MESSAGES:]):
        is_unchecked = message.type == "ai" and message.response_metadata.get("unsupported") != []
        if not is_unchecked and not is_refusal(message):
            yield text_of(message)
    yield from (*instructions, str(date.today()))


def find_unsupported(answer: str, evidence: Iterable[str]) -> list[str]:
    """The answer's figures and links, as written, that no text in `evidence` supports.

    The evidence is read only as far as needed, so put the likeliest first.
    """
    links = [_trim(link) for link in _LINK.findall(answer)]
    figures = list(_figures(_plain(answer)))
    for text in evidence:
        if not links and not figures:
            break
        known = [_address(_trim(link)) for link in _LINK.findall(text)] if links else []
        links = [link for link in links if not _is_known(_address(link), known)]
        values = sorted(_values(_plain(text))) if figures else []
        figures = [figure for figure in figures if not _is_among(figure, values)]
    return list(dict.fromkeys([*(figure.text for figure in figures), *links]))


def _plain(text: str) -> str:
    # NFKC would turn m² into m2, and a Chinese comma into a thousands separator.
    text = re.sub("[²³，]", "; ", _LINK.sub(" ", text))
    return unicodedata.normalize("NFKC", text)


def _figures(answer: str) -> Iterator[_Figure]:
    items = len(re.findall(r"^\s*(?:[-*•] |\**\d+[.)、])", answer, re.M))
    text = _NUMBERING.sub(" ", answer)
    for match in _NUMBER.finditer(text):
        before = text[max(match.start() - 16, 0) : match.start()]
        after = text[match.end() : match.end() + 40]
        is_in_a_name = re.search(r"[A-Za-z_]\Z", before) and not match["sign"]
        if match[0] == "00" and before.endswith(":"):
            continue
        counts_the_list = match[0] == str(items) and _COUNTED.match(after)
        if not is_in_a_name and not (counts_the_list and not _MEASURED.match(after)):
            yield _Figure(match[0], _ranges(match, before, after))


def _ranges(match: re.Match[str], before: str, after: str) -> list[tuple[Decimal, Decimal]]:
    whole, _, decimals = match["digits"].replace(",", "").partition(".")
    zeros = 0 if decimals else len(whole) - len(whole.rstrip("0") or "0")
    # 1,200 may be a rounded 1,234, but a bare 30 is not a rounded 34.
    is_rounded = _ROUGHLY.search(before) or (len(whole) - zeros >= 2 and zeros >= 2)
    slack = Decimal("0.5").scaleb((zeros if is_rounded else 0) - len(decimals) + _power(match))
    value = _value(match)
    factors = [Decimal(1), *(f for unit, f in _CONVERSIONS.items() if re.match(unit, after, re.I))]
    if match["percent"]:
        factors.append(Decimal("0.01"))
    ranges = [((value - slack) * factor, (value + slack) * factor) for factor in factors]
    if _AFTERNOON.match(after):
        ranges.append((value + 12, value + 12))
    if not match["sign"]:  # "Fell by 2" and "5 below zero" carry their sign in words.
        ranges += [(-high, -low) for low, high in ranges]
    return ranges


def _power(match: re.Match[str]) -> int:
    return int(match["power"] or 0) + _SCALES.get(match["scale"], 0)


def _value(match: re.Match[str]) -> Decimal:
    sign = "-" if match["sign"] else ""
    return Decimal(f"{sign}{match['digits'].replace(',', '')}e{_power(match)}")


def _values(text: str) -> Iterator[Decimal]:
    for match in _NUMBER.finditer(text):
        yield (value := _value(match))
        if match["percent"]:
            yield value / 100
        if match["scale"]:
            yield value.scaleb(-_SCALES[match["scale"]])
        if "," in match["digits"]:  # It may be a list, such as 100,200.
            yield from map(Decimal, match["digits"].split(","))
    for word in set(re.findall("[a-z]{3,5}|[一二三四五六七八九十]", text.lower())) & set(_WORDS):
        yield Decimal(_WORDS.index(word) % 10 + 1)


def _is_among(figure: _Figure, values: list[Decimal]) -> bool:
    return any(
        bisect.bisect_left(values, low) < bisect.bisect_right(values, high)
        for low, high in figure.ranges
    )


def _trim(link: str) -> str:
    """Take off the punctuation of the sentence, or of the Markdown, around a link."""
    depth = 0
    for index, character in enumerate(link):
        depth += (character == "(") - (character == ")")
        if depth < 0:
            link = link[:index]
            break
    return link.rstrip(".,;:!?*_")


def _address(link: str) -> str:
    host, _, path = unquote(link).partition("#")[0].split("//", 1)[1].partition("/")
    return f"{host.lower().removeprefix('www.')}/{path}".rstrip("/")


def _is_known(address: str, known: list[str]) -> bool:
    # Chinese runs straight on after a link, with no space between.
    start = re.split("[\u4e00-\u9fff]", address)[0] if not address.isascii() else address
    is_site = "/" not in address
    return any(
        other in (address, start) or (is_site and other.startswith(f"{address}/"))
        for other in known
    )
