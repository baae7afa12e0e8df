"""Tool calls that a model wrote into its text, in DeepSeek's DSML or in `<tool_call>` tags."""

import contextlib
import json
import re
from dataclasses import dataclass

_BAR = r"[|｜]{1,2}"
_DSML = rf"\s?{_BAR}\s?DSML\s?{_BAR}\s?"
MARKER = re.compile(rf"</?{_DSML}|<tool_call>|<{_BAR}tool[▁_]calls?[▁_]")
MENTION = re.compile("DSML|tool.call")
LONGEST_MARKER = 20

_INVOKE = re.compile(rf"<{_DSML}invoke\s+name=\"([^\"<>]+)\"\s*>(.*?)</{_DSML}invoke\s*>", re.S)
_OPENING = re.compile(rf"<{_DSML}invoke\b|<tool_call>")
_PARAMETER = re.compile(
    rf"<{_DSML}parameter\s+name=\"([^\"<>]+)\"([^<>]*)>(.*?)</{_DSML}parameter\s*>", re.S
)
_TAGGED = re.compile(r"<tool_call>(.*?)</tool_call>", re.S)
_MOST_CALLS = 64


@dataclass(frozen=True)
class WrittenCall:
    name: str
    args: object
    source: str


def read_calls(text: str) -> list[WrittenCall]:
    """Every call in the text, or none if any of them is incomplete."""
    opened = len(_OPENING.findall(text))
    if opened > _MOST_CALLS or text.count("parameter") > _MOST_CALLS * 16:
        return []
    calls = []
    for match in _INVOKE.finditer(text):
        if _PARAMETER.sub("", match[2]).strip():
            return []
        parameters = _PARAMETER.findall(match[2])
        args = {name: _value(raw, attributes) for name, attributes, raw in parameters}
        calls.append(WrittenCall(match[1], args, match[0]))
    for match in _TAGGED.finditer(text):
        with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):
            call = json.loads(match[1], strict=False)
            calls.append(WrittenCall(call["name"], call.get("arguments", {}), match[0]))
    return calls if len(calls) == opened else []


def _value(raw: str, attributes: str) -> object:
    if 'string="false"' in attributes:
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(raw)
    return raw
