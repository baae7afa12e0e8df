"""Tool calls that a model wrote into its text with no tags: as JSON, or as `name({...})`."""

import difflib
import functools
import itertools
import json
import re
from dataclasses import dataclass

from stepwell.model.written.markup import MOST_CALLS, WrittenCall

_DECODER = json.JSONDecoder(strict=False)
_WRAPPING = r"(?:```\w{0,12}\s{0,9})?(?:\[\s{0,9})?"
_KEYS = r"name|tool\w{0,6}|function|action|type|id|arguments|parameters"
_FIRST_KEY = rf"""\{{\s{{0,40}}["'](?:{_KEYS})["']\s{{0,9}}:"""
_CALLEE = re.compile(r"(?:functions\.|Action: )?([\w-]+)(?:\s+Action Input:)?\s?\(?\s*(?=\{)")
_FIRST_NAME = re.compile(
    r"""(?:```\w*)?[\s\[]*(?:\{\s*["']\w+["']\s*:\s*["']|functions\.|Action: )?([\w-]+)"""
)
_PROGRAM = re.compile(r"```(?!json|tool)\w")
_BETWEEN = re.compile(r"(?:```\w*|[\s,;()\[\]])*")
_LAST_WORD = re.compile(r"(?<![\w-])([\w-]+)(\s?\(?\s*|\(\w+\s?)\Z")
_UNFINISHED = re.compile(r'(?:`{1,3}\w*\s*)?(?:\[[A-Z_]*\s*)?(?:\{\s*(?:["\']\w*["\']?\s*)?)?\Z')
_LOOK_BACK = 100


@dataclass(frozen=True)
class Found:
    start: int
    calls: list[WrittenCall]
    """Empty where the text starts like a call, and cannot be read as one."""
    rest: str
    may_be_data: bool = False
    """It has a call's shape, as much JSON does, and nothing else of one."""


def find_calls(text: str, tools: tuple[str, ...]) -> Found | None:
    """The first calls in the text that do not stand inside a passage of code."""
    for opening in itertools.islice(_opening(tools).finditer(text) if tools else (), MOST_CALLS):
        start = opening.start()
        if _is_in_code(text, start):
            continue
        calls, end = _read_from(text, start)
        rest = text[end:]
        is_whole_reply = not start and not rest
        # A reply that is nothing but a call is one, even if it gets the tool's name wrong.
        if calls and (is_whole_reply or all(call.name in tools for call in calls)):
            return Found(start, calls, rest, not any(_is_meant(call, tools) for call in calls))
        named = None if start or calls or _is_other_json(text, 0) else _FIRST_NAME.match(text)
        if named and named[1] in tools and not _PROGRAM.match(text):
            return Found(0, [], rest)
    return None


def is_plain(text: str, tools: tuple[str, ...]) -> bool:
    """A quick test for most of a stream: words, the last of which starts no tool's name."""
    words = text.split()
    return all(map(str.isalnum, words)) and _beginnings(tools).isdisjoint(words[-1:])


def held_from(text: str, tools: tuple[str, ...], start: int) -> int:
    """Where an unfinished text may be turning into a call. None begins before `start`."""
    for opening in _opening(tools).finditer(text, start):
        if not _is_in_code(text, opening.start()) and not _is_other_json(text, opening.start()):
            return opening.start()
    start, end = max(start, len(text) - _LOOK_BACK), len(text)
    if (last := _LAST_WORD.search(text, start)) and last[1] in (
        tools if last[2] else _beginnings(tools)
    ):
        end = last.start()
    return tail.start() if (tail := _UNFINISHED.search(text, start, end)) else end


def _is_meant(call: WrittenCall, tools: tuple[str, ...]) -> bool:
    return '"arguments"' in call.source or bool(difflib.get_close_matches(call.name[:64], tools))


def _is_in_code(text: str, position: int) -> bool:
    return text.count("`", 0, position) % 2 == 1


def _is_other_json(text: str, position: int) -> bool:
    try:
        return not _calls_in(_DECODER.raw_decode(text, _skip(text, position))[0])
    except (ValueError, RecursionError):
        return False


@functools.lru_cache(32)
def _opening(tools: tuple[str, ...]) -> re.Pattern[str]:
    callee = rf"\b(?:functions\.|Action: )?(?:{'|'.join(map(re.escape, tools))})"
    arguments = r"""(?:\s?\(?\s{0,9}\{|\(\w+\s?=|\(["']|\s{1,9}Action Input:)"""
    return re.compile(rf"{_WRAPPING}(?:{_FIRST_KEY}|{callee}{arguments})")


@functools.lru_cache(32)
def _beginnings(tools: tuple[str, ...]) -> frozenset[str]:
    return frozenset(name[:end] for name in tools for end in range(1, len(name) + 1))


def _read_from(text: str, position: int) -> tuple[list[WrittenCall], int]:
    calls: list[WrittenCall] = []
    while len(calls) < MOST_CALLS:
        start = position = _skip(text, position)
        callee = _CALLEE.match(text, start)
        try:
            value, position = _DECODER.raw_decode(text, callee.end() if callee else start)
        except (ValueError, RecursionError):
            break
        named = [(callee[1], value)] if callee else _calls_in(value)
        if not named:
            return calls, start
        calls += [WrittenCall(name, args, text[start:position]) for name, args in named]
    return calls, position


def _skip(text: str, position: int) -> int:
    return between.end() if (between := _BETWEEN.match(text, position)) else position


def _calls_in(value: object) -> list[tuple[str, object]]:
    if not isinstance(value, dict):
        return []
    if isinstance(listed := value.get("tool_calls"), list):
        return [call for item in listed for call in _calls_in(item)]
    if isinstance(inner := value.get("function") or value.get("tool_call"), dict):
        return _calls_in(inner)
    names = ("name", "tool", "tool_name", "function", "action")
    name = next(filter(None, map(value.get, names)), None)
    keys = value.keys() & {"arguments", "parameters", "args", "input", "action_input"}
    # With a description it would be a tool's definition.
    is_call = isinstance(name, str) and len(keys) == 1 and "description" not in value
    return [(str(name), value[keys.pop()])] if is_call else []
