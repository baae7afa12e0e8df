"""Mechanical checks on an answer or a file: any wording passes, as long as the facts are there."""

import re
import unicodedata

_NUMBER = re.compile(
    r"(?P<minus>(?<![0-9A-Za-z.)])[-−–]|零下|负|minus )?"
    r"(?P<digits>\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?)\s*(?P<scale>万|million)?"
)
_SCALES = {"万": 1e4, "million": 1e6, None: 1}
_ADMISSION = re.compile(
    r"n[o']t\b|\bno\b|unable|unknown|unavailable|missing|sorry"
    r"|没有|没能|没找|没查|无法|不能|不到|不存在|不知道|不支持|不清楚|未能|未找|未查|未收录|抱歉",
    re.IGNORECASE,
)
_RAW_DATA = re.compile(r'\{\s*"|</?tool_')
_HAN = re.compile(r"[\u4e00-\u9fff]")
_ENGLISH = re.compile(r"\b(?:the|is|are|was|has|have|in|of|and|to|it|you|for|with)\b", re.I)


def faults(text, check):
    """What is wrong with a text.

    It must hold each of `numbers`, to `within`, and match each pattern in `says` and none in
    `never`. With `admits`, it must hold a word of denial.
    """
    text = unicodedata.normalize("NFKC", text).replace("’", "'").strip()
    found = numbers_in(text)
    within = check.get("within", 0.005)

    def says(pattern):
        return re.search(pattern, text, re.IGNORECASE | re.DOTALL)

    problems = {
        "is empty": not text,
        "does not admit that it cannot answer": check.get("admits") and not _ADMISSION.search(text),
        **{
            f"lacks {number}": not any(abs(number - each) <= within for each in found)
            for number in check.get("numbers", ())
        },
        **{f"lacks /{pattern}/": not says(pattern) for pattern in check.get("says", ())},
        **{f"has /{pattern}/": says(pattern) for pattern in check.get("never", ())},
    }
    return [problem for problem, applies in problems.items() if applies]


def answer_faults(text, check):
    """A dump of a tool's result may hold the right figure, but it is not an answer."""
    return faults(text, check) + (["is raw data"] if _RAW_DATA.search(text) else [])


def numbers_in(text):
    return [
        float(match["digits"].replace(",", ""))
        * _SCALES[match["scale"]]
        * (-1 if match["minus"] else 1)
        for match in _NUMBER.finditer(text)
    ]


def is_in_language(text, language):
    """Names may stay in their own script, and a bare figure suits either language."""
    text = re.sub(r"https?://[!-~]+|`[^`]*`", "", text)
    characters, words = len(_HAN.findall(text)), len(re.findall(r"[A-Za-z]{2,}", text))
    if language == "en":
        return characters <= words / 2
    return characters >= 2 * len(_ENGLISH.findall(text)) if characters else words <= 1
