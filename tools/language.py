"""The language of a question, as far as its script and its commonest words show it."""

import functools
import re
from collections.abc import Callable

from stepwell.turns import is_chinese

HAN = re.compile("[\u3400-\u9fff]")
SCRIPTS = {
    "ja": re.compile("[\u3041-\u30fa]"),
    "ko": re.compile("[\uac00-\ud7af]"),
    "ru": re.compile("[\u0400-\u04ff]{3}"),
    "ar": re.compile("[\u0600-\u06ff]{3}"),
    "hi": re.compile("[\u0900-\u097f]{3}"),
    "th": re.compile("[\u0e00-\u0e7f]{3}"),
}
COMMON_WORDS = {
    "en": "the is are of what how who where in for to and me",
    "de": "der die das ist und wie wer wo ich ein eine von heute",
    "es": "el la los las es de en qué cuál cómo dónde del una por hoy",
    "fr": "le la les est de quel quelle qui où je une des du pour",
    "pt": "o os é de qual quem onde uma em da do não hoje",
}
COUNTRIES = {"en": "us", "zh": "cn", "ja": "jp", "ko": "kr", "ar": "sa", "hi": "in", "pt": "br"}


def language_of(text: str) -> str:
    """A two-letter code, which is English where nothing shows another."""
    if code := next((code for code, script in SCRIPTS.items() if script.search(text)), None):
        return code
    if is_chinese(text):
        return "zh"
    words = set(re.findall(r"\w+", text.lower()))
    hits = {code: len(words & set(common.split())) for code, common in COMMON_WORDS.items()}
    best = max(hits, key=hits.__getitem__)
    return best if hits[best] > 1 else "en"


def google_locale(text: str) -> dict[str, str]:
    """Google's parameters for the language of the text and its largest country."""
    code = language_of(text)
    if code != "zh":
        return {"hl": code, "gl": COUNTRIES.get(code, code)}
    han = "".join(HAN.findall(text))
    is_traditional = len(han.encode("big5", "ignore")) > len(han.encode("gb2312", "ignore"))
    return {"hl": "zh-tw", "gl": "tw"} if is_traditional else {"hl": "zh-cn", "gl": "cn"}


def convert_script(text: str, direction: str) -> str:
    """Chinese from traditional to simplified with "t2s", and back with "s2t"."""
    return _converter(direction)(text)


@functools.cache
def _converter(direction: str) -> Callable[[str], str]:
    from opencc import OpenCC

    convert: Callable[[str], str] = OpenCC(direction).convert
    return convert
