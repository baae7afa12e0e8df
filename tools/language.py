"""The language of a question, as far as its script shows it."""

import re

HAN = re.compile("[\u3400-\u9fff]")
# Japanese and Korean come first, because both can also hold Chinese characters.
SCRIPTS = {
    "ja": re.compile("[\u3041-\u30fa]"),
    "ko": re.compile("[\uac00-\ud7af]"),
    "zh": HAN,
    "ru": re.compile("[\u0400-\u04ff]{3}"),
    "ar": re.compile("[\u0600-\u06ff]{3}"),
    "hi": re.compile("[\u0900-\u097f]{3}"),
    "th": re.compile("[\u0e00-\u0e7f]{3}"),
}


def language_of(text: str) -> str:
    """A two-letter code. Any text in Latin letters counts as English."""
    return next((code for code, script in SCRIPTS.items() if script.search(text)), "en")
