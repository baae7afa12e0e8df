"""The terms that lexical search compares. A text and a query both go through `terms`."""

import functools
import re
import unicodedata
from collections.abc import Callable
from operator import add

_HAN = "\u3400-\u9fff\U00020000-\U000323af"
# Thai, Lao, Burmese, Khmer, kana and Hangul join Han: no space marks the ends of their words.
_UNSPACED = f"{_HAN}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc\uac00-\ud7af"
# `\w` leaves out the vowel signs of India's scripts.
_LETTER = f"(?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])"
# A longer run of letters, such as base64, counts as several words.
_WORD = "{0}{{1,64}}(?:'{0}{{1,64}})?"
_TOKEN = re.compile(f"([{_UNSPACED}]+)|({_WORD.format(_LETTER)})")
_ASCII_WORD = re.compile(_WORD.format("[a-z0-9]"))
_HAS_HAN = re.compile(f"[{_HAN}]")
_UNSEEN = re.compile("[\u00ad\u0300-\u036f\u200b-\u200d\u2060\ufe00-\ufe0f\ufeff]")

STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are aren't as at be because been before being both
    but by can can't could couldn't did didn't do does doesn't doing don't each for from had hadn't
    has hasn't have haven't having he her here hers him his how i if in into is isn't it its just
    me more most my no nor not of on once only or other our ours she should shouldn't so some such
    than that the their theirs them then there these they this those to too until us very was
    wasn't we were weren't what when where which while who whom whose why will with won't would
    wouldn't you your yours
    """.split()  # noqa: SIM905
)


def terms(text: str) -> list[str]:
    """The text's terms, in order and with repeats.

    Case, width, accents and the two Chinese scripts are folded. English words are stemmed, and the
    commonest are left out. A script without spaces gives each character and each adjacent pair.
    """
    if (text := _folded(text)).isascii():  # The same terms, found faster.
        return list(filter(None, map(_stem, _ASCII_WORD.findall(text))))
    found: list[str] = []
    for characters, word in _TOKEN.findall(text):
        if characters:
            found += characters
            found += map(add, characters, characters[1:])
        elif stem := _stem(word):
            found.append(stem)
    return found


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    apart = unicodedata.normalize("NFKD", text).casefold().replace("\u2019", "'")
    text = unicodedata.normalize("NFC", _UNSEEN.sub("", apart))
    return _simplifier()(text.encode(errors="replace").decode()) if _HAS_HAN.search(text) else text


@functools.lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    from Stemmer import Stemmer

    before, _, after = word.partition("'")
    if word in STOP_WORDS or before in STOP_WORDS:
        return ""
    # A stemmer is cheap to make, and must not be shared between threads.
    stem: str = Stemmer("english", 0).stemWord(after if len(after) > len(before) else before)
    return stem


@functools.cache
def _simplifier() -> Callable[[str], str]:
    from opencc import OpenCC

    convert = OpenCC("t2s").convert
    # It would stop at a NUL.
    return lambda text: convert(text.replace("\0", " "))
