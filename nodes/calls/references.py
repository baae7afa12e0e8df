"""`{{call1}}` and `{{call1.field}}`: an earlier call's result, used in a later call's arguments."""

import contextlib
import json
import re
from collections.abc import Sequence
from typing import Any

import orjson
from langchain_core.messages import BaseMessage, ToolCall, ToolMessage

from stepwell.errors import ToolError
from stepwell.model.plan import label_of
from stepwell.nodes.kit import Kit
from stepwell.notes import details_of
from stepwell.tools.contract import conduct_of
from stepwell.tools.schemas import fields_of
from stepwell.turns import rounds_in, text_of

REFERENCE = re.compile(r"\{\{ ?(call\d+)((?:\.[\w-]+|\[\d+\])*) ?\}\}")
_BARE_REFERENCE = re.compile(r"\{{0,2} ?\b(call\d+(?:\.[a-z]\w*|\[\d+\])*)\b ?\}{0,2}")


class NotReady(Exception):
    """A call that this one refers to has not finished."""


def fill_in(call: ToolCall, turn: Sequence[BaseMessage], kit: Kit) -> dict[str, object]:
    """The call's arguments with each reference replaced. What is put in is not read again."""
    conduct = conduct_of(kit.tools[call["name"]])
    args = _with_braces(call["args"]) if conduct.takes_formula else call["args"]
    if "{{" not in str(args):
        return args
    earlier = _earlier_results(call, turn)
    quoted = [
        text_of(m) for m in turn if m.type == "human" or getattr(m, "status", "") == "success"
    ]

    def look_up(match: re.Match[str]) -> object:
        if any(match[0] in text for text in quoted):
            return match[0]
        if not conduct.takes_references:
            raise ToolError(f"{call['name']} takes no references; write out the value instead.")
        if match[1] not in earlier:
            raise ToolError(f"{match[0]} names no earlier call; write out the value instead.")
        if (result := earlier[match[1]]) is None:
            raise NotReady
        value = _pick(result, match, kit)
        return f"({value})" if conduct.takes_formula and str(value)[:1] == "-" else value

    def fill(value: object, *, as_text: bool = False) -> object:
        if isinstance(value, dict):
            return {key: fill(item) for key, item in value.items()}
        if isinstance(value, list):
            return [fill(item) for item in value]
        if not isinstance(value, str):
            return value
        if not as_text and (whole := REFERENCE.fullmatch(value)):
            return look_up(whole)
        return REFERENCE.sub(lambda match: _as_text(look_up(match)), value)

    fields = fields_of(kit.schemas[call["name"]]["parameters"])
    return {
        name: _typed(fill(value, as_text="string" in types), value, types)
        for name, value in args.items()
        for types in [_types(fields.get(name))]
    }


def _with_braces(args: dict[str, object]) -> dict[str, object]:
    return {
        name: _BARE_REFERENCE.sub(r"{{\1}}", value) if isinstance(value, str) else value
        for name, value in args.items()
    }


def _earlier_results(call: ToolCall, turn: Sequence[BaseMessage]) -> dict[str, ToolMessage | None]:
    """By label. Where replies reuse a label, the nearest call has it."""
    earlier: dict[str, ToolMessage | None] = {}
    for calls in rounds_in(turn):
        for position, (other, result) in enumerate(calls):
            if other["id"] == call["id"]:
                return earlier
            earlier[label_of(other, position)] = result
    return earlier


def _pick(result: ToolMessage, reference: re.Match[str], kit: Kit) -> object:
    details, text = details_of(result), text_of(result)
    if result.status == "error" or details.get("cut"):
        problem = "failed" if result.status == "error" else "gave only part of its result"
        raise ToolError(f"not run, because {reference[1]} {problem}.")
    value: Any = text.rpartition("\n")[0] if details.get("edited") else text
    # Only a structure is decoded: the text 3.10 must not become 3.1.
    if value.startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            value = orjson.loads(value)
    path = re.findall(r"[\w-]+", reference[2])
    tool = kit.tools.get(result.name or "")
    if not path and tool and (main := conduct_of(tool).main_field):
        path = [main]
    for key in path:
        try:
            value = value[int(key) if isinstance(value, list) else key]
        except (LookupError, TypeError, ValueError):
            known = f"; it has {', '.join(value)}" if isinstance(value, dict) else ""
            raise ToolError(f"{reference[0]} has no field {key}{known}.") from None
    return value


def _types(field: object) -> set[str]:
    options = [field, *field.get("anyOf", ())] if isinstance(field, dict) else []
    return {str(option.get("type")) for option in options if isinstance(option, dict)}


def _typed(filled: object, written: object, types: set[str]) -> object:
    """A tool may give an exact figure as text, which a numeric argument takes as a number."""
    wants_number = types & {"number", "integer"} and "string" not in types
    if not (wants_number and isinstance(filled, str) and filled != written):
        return filled
    if not re.fullmatch(r"-?\d{1,18}(\.\d+)?", filled):
        return filled
    return float(filled) if "." in filled else int(filled)


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
