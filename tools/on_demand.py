"""Two tools through which a model finds and calls those whose schemas it is not sent."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from pydantic import Field, JsonValue

from stepwell.errors import ToolError
from stepwell.tools.contract import Result, Tool
from stepwell.tools.schemas import Function, fields_of
from stepwell.tools.shapes import Arguments, size_of

MOST_FOUND = 5
MOST_OTHERS = 40


class ToolSearch(Arguments):
    query: str = Field(description="Tool names, or keywords in the language of the names.")


class CallByName(Arguments):
    name: str
    # Kimi refuses the empty schema that pydantic would write for the values.
    arguments: dict[str, JsonValue] = Field(
        default_factory=dict, json_schema_extra={"additionalProperties": True}
    )


def make_finder(name: str, groups: Mapping[str, Sequence[Function]], chars: int) -> Tool:
    """Searches the functions, which are grouped by origin. `chars` bounds each of its texts."""
    listed = [(origin, function) for origin, group in groups.items() for function in group]

    async def find_tools(query: str) -> Result:
        if not (ranked := _ranked(query, listed)):
            advice = "No tool matches. Give one of these names, or keywords in their language."
            return {"found": advice, "names": _index(groups, chars)}
        found = ranked[:1]
        while len(found) < min(len(ranked), MOST_FOUND) and (
            size_of(ranked[: len(found) + 1]) <= chars * 3 // 4
        ):
            found = ranked[: len(found) + 1]
        others = [function["name"] for function in ranked[len(found) :][:MOST_OTHERS]]
        return {"tools": found, "other_matches": others}

    return Tool(
        name=name,
        description="Get the description and arguments of more tools. Use it before you say that"
        f" no tool fits. They are: {_index(groups, chars)}",
        args_schema=ToolSearch,
        coroutine=find_tools,
    )


def make_caller(name: str, finder: str) -> Tool:
    """A well-formed call of it is replaced by the call that it names, so only others get here."""

    async def call_tool(**_: object) -> Result:
        raise ToolError(f"Give the name of a tool that {finder} lists, and its arguments.")

    description = f"Call a tool that {finder} lists."
    return Tool(name=name, description=description, args_schema=CallByName, coroutine=call_tool)


def _index(groups: Mapping[str, Sequence[Function]], chars: int) -> str:
    """As many names from each origin as fit."""
    most = max(map(len, groups.values()))
    while len(index := _names(groups, most)) > chars and most:
        most = most * 3 // 4
    return index[:chars]


def _names(groups: Mapping[str, Sequence[Function]], most: int) -> str:
    parts = []
    for origin, group in groups.items():
        names = [_label(function) for function in group[:most]]
        names += [f"{len(group) - most} more"] if len(group) > most else []
        parts.append(f"{origin}: " * bool(origin) + ", ".join(names))
    return "; ".join(parts)


def _label(function: Function) -> str:
    """A description in another script has a few words added, as the name may then say nothing."""
    start = " ".join(function["description"].split())[:12]
    return function["name"] if start.isascii() else f"{function['name']} ({start})"


def _ranked(query: str, listed: Sequence[tuple[str, Function]]) -> list[Function]:
    """Those that the query names, and then by its rarest words, which count most in a name."""
    names, wanted = set(re.findall(r"[\w-]+", query.lower(), re.ASCII)), _words(query)
    titles = [wanted & _words(f"{origin} {function['name']}") for origin, function in listed]
    texts = [
        title | wanted & _words(" ".join([f["description"][:500], *fields_of(f["parameters"])]))
        for title, (_, f) in zip(titles, listed, strict=True)
    ]
    counts = Counter(word for text in texts for word in text)
    scored = [
        (
            function["name"].lower() in names,
            sum(math.log(1 + len(listed) / counts[w]) * (1 + (w in title)) for w in sorted(text)),
            function,
        )
        for (_, function), title, text in zip(listed, titles, texts, strict=True)
    ]
    scored.sort(key=lambda each: each[:2], reverse=True)
    return [function for is_named, score, function in scored if is_named or score]


def _words(text: str) -> set[str]:
    """The starts of words, so that endings do not matter; in other scripts, pairs of letters."""
    spaced = re.sub("(?<=[a-z])(?=[A-Z])", " ", text).lower()
    words = {word.removesuffix("s")[:5] for word in re.findall("[a-z0-9]+", spaced)}
    for run in re.findall(r"[^\W\x00-\x7f]+", spaced):
        words |= {run[start : start + 2] for start in range(max(len(run) - 1, 1))}
    return words - {""}
