"""Tool calls that a model wrote into its text between tags, such as DSML or `<tool_call>`."""

import contextlib
import json
import re
from dataclasses import dataclass

_BAR = r"[|｜]{1,2}"
_DSML = rf"\s?{_BAR}\s?DSML\s?{_BAR}\s?"
MARKER = re.compile(
    rf"</?{_DSML}|<(?:\w{{1,9}}:)?(?:tool_calls?|function_calls)>|<{_BAR}tool[▁_]calls?[▁_]"
    r"|<function=|<invoke name=|<\|python_tag\|>|\[TOOL_CALLS]|<\|tool_call>|```tool_code"
    r"|<\|channel\|>(?:commentary|analysis)|<\|start\|>assistant|<start_function_call>"
)
MARKER_START = re.compile(r"</?\s?(?:[|｜][^<>]*(?:>[a-z]*)?|[a-z_:]*(?: n?a?m?e?)?)\Z")
LONGEST_MARKER = 24
MOST_CALLS = 64

_TAG = rf"(?:{_DSML})?"
_CALL = re.compile(
    rf'<{_TAG}(?:invoke\s+name="([^"<>]+)"\s*|function=([^<>]+))>(.*?)</{_TAG}(?:invoke|function)\s*>',
    re.S,
)
_PARAMETER = re.compile(
    rf'<{_TAG}parameter(?:\s+name="([^"<>]+)"([^<>]*)|=([^<>]+))>(.*?)</{_TAG}parameter\s*>', re.S
)
_TAGGED = re.compile(r"<tool_call>\s*(\{.*?)</tool_call>", re.S)
_OPENING = re.compile(rf"<{_TAG}invoke\b|<function=|<tool_call>(?!\s*<(?:function=|invoke))")
# The word by which a text would mention each family of markup, even in an escaped form.
_FAMILIES = (
    "DSML",
    "function=|function_calls|invoke name",
    "(?i:tool[▁_]call)|python_tag|(?:commentary|analysis) to=|tool_code",
)
_SENTENCE_GOES_ON = re.compile(r"""(?<=[>\]])(?:[,.;)'"]| ?[^\x00-\x7f]| (?P<word>[a-z][\w-]*))""")


@dataclass(frozen=True)
class WrittenCall:
    name: str
    args: object
    source: str


def read_calls(text: str) -> list[WrittenCall]:
    """Every call in the text, or none if any of them is incomplete."""
    opened = len(_OPENING.findall(text))
    if opened > MOST_CALLS or text.count("parameter") > MOST_CALLS * 16:
        return []
    calls = []
    for match in _CALL.finditer(text):
        parameters, other = _PARAMETER.findall(match[3]), _PARAMETER.sub("", match[3]).strip()
        if other and (parameters or not other.startswith("{")):
            return []
        args = {
            quoted or bare: _value(raw, attributes, is_padded=bool(bare))
            for quoted, attributes, bare, raw in parameters
        }
        calls.append(WrittenCall(match[1] or match[2], other or args, match[0]))
    for match in _TAGGED.finditer(text):
        with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
            call = json.loads(match[1], strict=False)
            given = call.get("arguments", call.get("parameters"))
            calls.append(WrittenCall(call["name"], given, match[0]))
    return calls if len(calls) == opened else []


def is_only_named(text: str, tools: tuple[str, ...]) -> bool:
    """Whether each tag stands as a word in a sentence, with no call behind it."""
    markers = list(MARKER.finditer(text))
    after = (_SENTENCE_GOES_ON.match(text, marker.end()) for marker in markers)
    has_arguments = "{" in text[markers[0].end() :]
    return not has_arguments and all(each and each["word"] not in tools for each in after)


def mentions(text: str, markup: str) -> bool:
    """Whether a text speaks of any family of markup that the other one uses."""
    return any(re.search(f, markup) and re.search(f, text) for f in _FAMILIES)


def _value(raw: str, attributes: str, *, is_padded: bool) -> object:
    raw = raw.removeprefix("\n").removesuffix("\n") if is_padded else raw
    if 'string="false"' in attributes or (not attributes and raw.startswith("[")):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(raw)
    return raw
